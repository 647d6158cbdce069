import type { Readable } from 'node:stream';
import { Slab } from '../../codec/slab.js';
import { UsageError } from '../exit.js';

/** Room for the largest message that the client receives, in base64. */
export const MAX_INPUT = 256 * 2 ** 20;

const [LF, CR] = [10, 13];

/** Splits a stream into lines, as views of its chunks. Reading is asynchronous by the chunk, not by the line. */
export class Lines {
  /** Of the line last returned, from 1. */
  number = 0;
  skipped = 0;
  private readonly chunks: AsyncIterator<Buffer>;
  private readonly exact: boolean;
  private reading: Promise<IteratorResult<Buffer>> | undefined = undefined;
  private chunk = Slab.allocate(0);
  private offset = 0;
  /** The start of a line that has not ended yet. */
  private pieces: Buffer[] = [];
  private piecesSize = 0;

  /** Unless `exact`, a byte order mark, the CR of a CRLF and empty lines are left out. */
  constructor(input: Readable, exact: boolean) {
    this.chunks = input[Symbol.asyncIterator]();
    this.exact = exact;
  }

  /** Waits for more input, and resolves to false at its end. A caller may stop waiting: nothing is dropped. */
  async fill(giveUp: (wake: () => void) => void): Promise<boolean> {
    if (this.piecesSize > MAX_INPUT) throw new UsageError(`line ${this.number + 1} is longer than 256 MiB`);
    const step = await this.read(giveUp);
    if (step === undefined || (step.done && this.pieces.length === 0)) return false;
    if (step.done && this.number === 0 && !this.exact) this.checkLineEnds();
    this.chunk = new Slab(step.done ? Buffer.of(LF) : step.value);
    this.offset = 0;
    return true;
  }

  /** The next whole line that has been read, if any. */
  next(): Buffer | undefined {
    const { chunk } = this;
    const { bytes } = chunk;
    while (this.offset < bytes.length) {
      const start = this.offset;
      const end = bytes.indexOf(LF, start);
      this.offset = end < 0 ? bytes.length : end + 1;
      if (end < 0) {
        this.pieces.push(chunk.slice(start, bytes.length));
        this.piecesSize += bytes.length - start;
        break;
      }
      let line = chunk.slice(start, end);
      if (this.pieces.length > 0) line = Buffer.concat([...this.takePieces(), line]);
      this.number++;
      if (this.exact) return line;
      if (this.number === 1) line = withoutMark(line);
      if (line[line.length - 1] === CR) line = line.subarray(0, -1);
      if (line.length > 0) return line;
      this.skipped++;
    }
    return undefined;
  }

  /** Every byte that no line has been made of, until the input ends or is quiet for `patience` milliseconds. */
  async *rest(patience: number): AsyncGenerator<Buffer> {
    yield* this.takePieces();
    yield this.chunk.bytes.subarray(this.offset);
    for (;;) {
      let timer: NodeJS.Timeout | undefined;
      const step = await this.read((wake) => {
        timer = setTimeout(wake, patience);
      }).finally(() => clearTimeout(timer));
      if (step === undefined || step.done) return;
      yield step.value;
    }
  }

  private async read(giveUp: (wake: () => void) => void): Promise<IteratorResult<Buffer> | undefined> {
    this.reading ??= this.chunks.next();
    const { reading } = this;
    const step = await new Promise<IteratorResult<Buffer> | undefined>((resolve, reject) => {
      reading.then(resolve, (error) => reject(new UsageError(`the input could not be read: ${error.message}`)));
      giveUp(() => resolve(undefined));
    });
    if (step !== undefined) this.reading = undefined;
    return step;
  }

  private takePieces(): Buffer[] {
    this.piecesSize = 0;
    return this.pieces.splice(0);
  }

  private checkLineEnds(): void {
    if (!this.pieces.some((piece) => piece.subarray(0, -1).includes(CR))) return;
    throw new UsageError("the input's lines end in CR alone: convert them with tr '\\r' '\\n', or pass --exact");
  }
}

function withoutMark(line: Buffer): Buffer {
  const start = line.toString('hex', 0, 3);
  if (/^(fffe|feff)/.test(start)) {
    throw new UsageError('the input looks like UTF-16: convert it to UTF-8, or pass --exact');
  }
  return start === 'efbbbf' ? line.subarray(3) : line;
}
