import { AmqpError, type Message, type OnOutcome, type Publisher, type Session } from '../../index.js';

/** A transaction that does not fill is committed after this long. Otherwise our own wait would pass for downtime. */
const LONGEST_OPEN_MS = 100;

/** Commits a session after every so many messages, one commit at a time. */
export class Committer {
  /** The commit that is under way. It never rejects. */
  committing: Promise<void> | undefined;
  readonly #size: number;
  readonly #commit: () => Promise<void>;
  #count = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(size: number, commit: () => Promise<void>) {
    this.#size = size;
    this.#commit = commit;
  }

  add(): void {
    if (++this.#count >= this.#size) this.#start();
    else this.#timer ??= setTimeout(() => this.#start(), LONGEST_OPEN_MS);
  }

  /** Resolves once all that was added has been committed, or has failed to be. */
  async flush(): Promise<void> {
    while (this.committing || this.#count > 0) {
      this.#start();
      await this.committing;
    }
  }

  #start(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.committing) return;
    this.#count = 0;
    this.committing = this.#commit().then(() => {
      this.committing = undefined;
      if (this.#count >= this.#size || (this.#count > 0 && this.#timer === undefined)) this.#start();
    });
  }
}

/** As much of a publisher as a sender uses. */
export interface Outlet extends Pick<Publisher, 'writable' | 'heldBy'> {
  write(message: Message, onOutcome: OnOutcome<number>, slot: number): unknown;
  ready(): Promise<void>;
}

/** A publisher on a transactional session, for which a message's outcome is that of its commit. */
export class TransactionalOutlet implements Outlet {
  readonly #session: Session;
  readonly #publisher: Publisher;
  readonly #committer: Committer;
  readonly #open: [OnOutcome<number>, number][] = [];

  constructor(session: Session, publisher: Publisher, size: number) {
    this.#session = session;
    this.#publisher = publisher;
    this.#committer = new Committer(size, () => this.#commit());
  }

  get writable(): boolean {
    return this.#committer.committing === undefined && this.#publisher.writable;
  }

  get heldBy(): Publisher['heldBy'] {
    return this.#publisher.heldBy;
  }

  write(message: Message, onOutcome: OnOutcome<number>, slot: number): void {
    this.#publisher.write(message, (error) => (error ? onOutcome(error, slot) : this.#open.push([onOutcome, slot])));
    this.#committer.add();
  }

  async ready(): Promise<void> {
    await this.#committer.committing;
    await this.#publisher.ready();
  }

  async #commit(): Promise<void> {
    let failure: AmqpError | undefined;
    try {
      await this.#publisher.flush();
      await this.#session.commit();
    } catch (error) {
      const { code, message } = error as AmqpError;
      // Any other failure, such as one unroutable message among several, leaves each message's fate unknown.
      failure = new AmqpError(code === 'ROLLED_BACK' ? 'NOT_SENT' : 'IN_DOUBT', 'message', message, {
        retryable: true,
      });
    }
    for (const [onOutcome, slot] of this.#open.splice(0)) onOutcome(failure, slot);
  }
}
