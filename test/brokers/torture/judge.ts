// Reads a round's journal, and says which promises were broken. Each check yields one paragraph for each breach.

const NEVER_ARRIVES = ['NOT_SENT', 'REFUSED', 'UNROUTABLE'];
/** Nothing in a round gives the client a reason for these. FOREIGN is an error that is not an AmqpError. */
const NEVER_REPORTED = ['FOREIGN', 'CODEC', 'PROTOCOL_VIOLATION', 'INVALID_ARGUMENT', 'TIMEOUT', 'HEARTBEAT_MISSED'];

const only = (entries, ...events) => entries.filter(({ event }) => events.includes(event));

/** Each call, with `settled` if it has. */
function callsIn(journal) {
  const ends = new Map(only(journal, 'settled').map((entry) => [entry.call, entry]));
  return only(journal, 'call').map((entry) => ({ ...entry, settled: ends.get(entry.call) }));
}

/** Each message that was sent, in the order of sending, with its outcome and all the entries about it. */
function messagesIn(journal) {
  const messages = new Map();
  for (const { settled, ...send } of callsIn(journal).filter(({ name }) => name === 'send')) {
    messages.set(send.id, { ...send, outcome: settled && (settled.code ?? 'confirmed'), history: [] });
  }
  for (const entry of journal) messages.get(entry.id)?.history.push(entry);
  return [...messages.values()];
}

const isLost = ({ outcome, history }) => outcome === 'confirmed' && only(history, 'handled', 'found').length === 0;

/** The confirmed messages that no handler has finished with, and that the witness has not seen. */
export const unaccounted = (journal) => messagesIn(journal).filter(isLost);

/**
 * Makes `wasDisturbed(from, to)`: whether a fault, or a close with a short deadline, may have touched what the client
 * did between those times. It learns of a cut late, so the time counts from when it last began to dial.
 */
function disturbancesIn(journal) {
  const hastyCloses = callsIn(journal).filter(({ deadline }) => deadline !== undefined);
  const spans = [
    // A stall only delays.
    ...only(journal, 'fault').filter(({ kind }) => kind !== 'stall'),
    ...hastyCloses.map(({ at, settled }) => ({ at, until: settled?.at ?? Infinity, isKnownAtOnce: true })),
  ];
  const dials = journal.filter(({ event, name }) => event === 'break' || name === 'open connection');
  return (from, to) => {
    const dialled = dials.findLast(({ at }) => at < from)?.at ?? 0;
    return spans.some(({ at, until, isKnownAtOnce }) => at <= to && until >= (isKnownAtOnce ? from : dialled));
  };
}

const line = ({ at, event, ...facts }) => `    ${at.toFixed(1)} ${event} ${JSON.stringify(facts)}`;

function story(headline, entries) {
  const lines = entries.map(line);
  if (lines.length > 12) lines.splice(4, lines.length - 12, '    ...');
  return [headline, ...lines].join('\n');
}

/** A message's history, which repeats its key and its fingerprint only where they differ from what was sent. */
function about(message, what) {
  const unlessAsSent = (entry, name) =>
    entry.event !== 'call' && entry[name] === message[name] ? undefined : entry[name];
  const brief = (entry) => ({ ...entry, key: unlessAsSent(entry, 'key'), print: unlessAsSent(entry, 'print') });
  return story(`${message.id}, for the queue "${message.queue}", ${what}`, message.history.map(brief));
}

const checks = {
  *theProcessExitsCleanly({ journal }) {
    const [{ code, signal, stderr }] = only(journal, 'exit');
    if (signal) yield 'The process did not exit after its connection was closed';
    else if (code !== 0 || stderr) yield `The process exited with ${code}:\n${stderr}`;
  },

  *nothingConfirmedIsLost({ messages }) {
    for (const message of messages.filter(isLost)) yield about(message, 'was confirmed, and is lost');
  },

  *nothingChanges({ messages }) {
    for (const message of messages) {
      const seen = only(message.history, 'run', 'found');
      if (seen.some(({ print }) => print !== message.print)) yield about(message, 'has changed');
      else if (seen.some(({ key }) => key !== message.key)) yield about(message, 'came under another key');
    }
  },

  *nothingComesUnsent({ journal, messages }) {
    const sent = new Set(messages.map(({ id }) => id));
    for (const entry of only(journal, 'run', 'found'))
      if (!sent.has(entry.id)) yield story('Nobody sent this', [entry]);
    for (const message of messages.filter(({ outcome }) => NEVER_ARRIVES.includes(outcome))) {
      if (only(message.history, 'run', 'found').length > 0) yield about(message, `was ${message.outcome}, yet arrived`);
    }
  },

  *theQueuesRulesApply({ messages, rules, wasDisturbed }) {
    for (const message of messages) {
      const { history, queue, atLeastOnce, at } = message;
      const { deliveryLimit = Infinity, dropsHead } = rules[queue];
      const isIn = (wanted) => history.some(({ place }) => place === wanted);
      if (isIn('dead (rejected)') && !only(history, 'rejected').some(({ taken }) => taken)) {
        yield about(message, 'was rejected, though no handler did that');
      }
      if (isIn('dead (maxlen)') && !dropsHead) yield about(message, 'was pushed out of its queue');
      const mayBeTwo = atLeastOnce && wasDisturbed(at, history.at(-1).at);
      if (only(history, 'run').length > deliveryLimit + 1 && !mayBeTwo) {
        yield about(message, `outlived its delivery limit of ${deliveryLimit}`);
      }
    }
  },

  *finishedWorkIsNotDeliveredAgain({ messages, wasDisturbed }) {
    for (const message of messages) {
      const { history, atLeastOnce } = message;
      const handled = only(history, 'handled').at(0);
      const again = handled && only(history, 'run', 'found').find(({ at }) => at > handled.at);
      if (!again) continue;
      const since = atLeastOnce ? message : only(history, 'run').find(({ run }) => run === handled.run);
      if (!wasDisturbed(since.at, again.at)) yield about(message, 'was handled, and came again with no fault between');
    }
  },

  /** On a queue with one active consumer, a publisher's confirmed messages are first seen in the order of sending. */
  *orderHolds({ messages, rules }) {
    const latest = new Map();
    for (const message of messages.filter(({ queue, outcome }) => rules[queue].ordered && outcome === 'confirmed')) {
      const seen = message.history.find(({ event, place }) => event === 'run' || place === 'left');
      if (!seen) continue;
      const earlier = latest.get(message.publisher);
      if (earlier?.seen.at > seen.at) {
        yield `${about(message, `overtook ${earlier.message.id}`)}\n${about(earlier.message, 'was sent first')}`;
      }
      latest.set(message.publisher, { message, seen });
    }
  },

  *everyPromiseSettles({ calls }) {
    for (const call of calls.filter(({ settled }) => !settled)) yield story('This promise never settled', [call]);
  },

  *troubleStaysWhereItBegan({ journal, calls, wasDisturbed }) {
    for (const entry of only(journal, 'error', 'settled', 'break')) {
      if (NEVER_REPORTED.includes(entry.code)) yield story('Nothing called for this error', [entry]);
    }
    for (const entry of only(journal, 'break')) {
      if (!wasDisturbed(entry.at, entry.at)) yield story('The connection broke with no fault', [entry]);
    }
    for (const { settled, ...call } of calls.filter(({ settled }) => settled?.code)) {
      // Every fault and every refusal passes, so nothing excuses this.
      if (call.name.endsWith('.closed')) yield story('A handle ended by itself', [call, settled]);
      // A neighbour's refusal on the same channel leaves a send in doubt.
      if (call.name !== 'send from a handler' || settled.code === 'IN_DOUBT') continue;
      // A handler may outlast the deadline of a close that began while it ran.
      const started = only(journal, 'run').findLast(({ id, at }) => id === call.by && at <= call.at);
      if (!wasDisturbed(started.at, settled.at)) yield story('A running handler lost its publisher', [call, settled]);
    }
  },

  *consumersKeepWorking({ journal, messages }) {
    for (const { status, ids } of only(journal, 'undrained')) {
      const waiting = messages.filter(({ id }) => ids.includes(id));
      yield [
        story(`After the last fault the client did not get well, and left ${ids.length} messages waiting`, [status]),
        ...waiting.slice(0, 2).map((message) => about(message, 'waited')),
      ].join('\n');
    }
  },
};

export function judge({ queues, journal }) {
  const round = {
    journal,
    calls: callsIn(journal),
    messages: messagesIn(journal),
    rules: Object.fromEntries(queues.map((queue) => [queue.label, queue])),
    wasDisturbed: disturbancesIn(journal),
  };
  return Object.values(checks).flatMap((check) => [...check(round)]);
}

/** How much a round did. */
export function tally({ journal }) {
  const messages = messagesIn(journal);
  const having = (isWanted) => messages.filter(({ history }) => history.some(isWanted)).length;
  return {
    rounds: 1,
    calls: only(journal, 'call').length,
    faults: only(journal, 'fault').length,
    sent: messages.length,
    confirmed: messages.filter(({ outcome }) => outcome === 'confirmed').length,
    handled: having(({ event }) => event === 'handled'),
    deadLettered: having(({ place }) => place?.startsWith('dead')),
    leftInQueues: having(({ place }) => place === 'left'),
  };
}
