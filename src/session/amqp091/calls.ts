import { writeFrame } from '../../codec/amqp091/frames.js';
import { type Method, type MethodInput, type MethodKind, methodCode } from '../../codec/amqp091/methods.js';
import { checkFrameSize } from '../../codec/amqp091/unrolled.js';
import { type AmqpError, protocolViolation } from '../../support/errors.js';
import { Fifo } from '../../support/fifo.js';
import { Pending } from '../../support/waiting.js';
import type { Carrier } from '../carrier.js';
import { collateral } from '../refusals.js';

/** For state that must change at the very point in the stream where the method goes out, or its answer comes in. */
export interface CallHooks {
  sending?(): void;
  answered?(): void;
}

export type Request = Extract<MethodKind, { [K in MethodKind]: `${K}-ok` extends MethodKind ? K : never }[MethodKind]>;
export type Reply<Kind extends Request> = Method<`${Kind}-ok` & MethodKind>;

interface Call {
  method: MethodInput;
  hooks: CallHooks;
  reply: Pending<Method>;
}

export function sendMethod(carrier: Pick<Carrier, 'output' | 'frameSize'>, channel: number, method: MethodInput): void {
  carrier.output.send((writer) => {
    const start = writer.offset;
    writeFrame(writer, { type: 'method', channel, method });
    checkFrameSize(`the arguments of ${method.kind}`, writer.offset - start, carrier.frameSize);
  }, undefined);
}

/** A channel's synchronous methods, one at a time. */
export class Calls {
  private readonly send: (method: MethodInput) => void;
  private readonly queue = new Fifo<Call>();
  private active: Call | undefined = undefined;
  private failure: AmqpError | undefined = undefined;

  constructor(send: (method: MethodInput) => void) {
    this.send = send;
  }

  call<Kind extends Request>(method: MethodInput<Kind> & { kind: Kind }, hooks: CallHooks = {}): Promise<Reply<Kind>> {
    if (this.failure !== undefined) return Promise.reject(this.failure);
    const reply = new Pending<Method>();
    this.queue.push({ method: method as MethodInput, hooks, reply });
    this.next();
    return reply.promise as Promise<Reply<Kind>>;
  }

  checkOpen(): void {
    if (this.failure !== undefined) throw this.failure;
  }

  awaits(kind: MethodKind): boolean {
    return this.active?.method.kind === kind;
  }

  answer(reply: Method): void {
    const { active } = this;
    const answers = reply.kind === 'basic.get-empty' ? 'basic.get-ok' : reply.kind;
    if (active === undefined || `${active.method.kind}-ok` !== answers) {
      throw protocolViolation(`it sent ${reply.kind} unasked`);
    }
    this.active = undefined;
    active.hooks.answered?.();
    active.reply.resolve(reply);
    this.next();
  }

  /** The error goes as it is only to the call that the broker blamed, by its class and method ids. */
  fail(error: AmqpError, blamed: number | undefined): void {
    const { active } = this;
    this.failure = collateral(error);
    this.active = undefined;
    active?.reply.reject(!blamed || blamed === methodCode(active.method.kind) ? error : this.failure);
    for (const call of this.queue.drain()) call.reply.reject(this.failure);
  }

  private next(): void {
    while (this.active === undefined && this.queue.size > 0) {
      const call = this.queue.shift() as Call;
      this.active = call;
      try {
        call.hooks.sending?.();
        this.send(call.method);
      } catch (error) {
        this.active = undefined;
        call.reply.reject(error);
      }
    }
  }
}
