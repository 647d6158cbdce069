import type { ReceivedMessage } from './message.js';

export type Decoder<T> = (body: Buffer, message: ReceivedMessage) => T;

export interface EncodedBody {
  body: Uint8Array | string;
  contentType?: string | undefined;
}

export type Encoder<T> = (value: T) => EncodedBody;

/** Serves as both `decode` and `encode`, as `json` and `text` do. */
export interface Format<T> extends Decoder<T> {
  encode(value: NoInfer<T>): EncodedBody;
}

/** As much of Standard Schema, version 1, as is needed here. zod, valibot and others have this shape. */
export interface Schema<Input, Output> {
  readonly '~standard': {
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
    validate(value: unknown): SchemaResult<Output> | Promise<SchemaResult<Output>>;
  };
}

export type SchemaResult<T> =
  | { readonly value: T; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
      }[];
    };

/** What `decode` takes. With a schema, the body is JSON. */
export type Decoding<T> = Decoder<T> | Schema<unknown, T>;

/** What `encode` takes. */
export type Encoding<T> = Format<T> | Encoder<T> | Schema<T, unknown>;
