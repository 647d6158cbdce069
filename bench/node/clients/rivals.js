// What the rivals' adapters share.

export const asSeconds = (date) => date && date.getTime() / 1000;

/** Acknowledges a quarter of the prefetch at a time, with 0-9-1's `multiple`. For deliveries that finish in order. */
export function inBatches(window, acceptUpTo) {
  const batch = Math.ceil(window / 4);
  let waiting = 0;
  return (delivery) => {
    if (++waiting < batch) return;
    waiting = 0;
    acceptUpTo(delivery);
  };
}

/** Wraps a handler so that `accept` follows it. */
export function accepting(style, handler, accept) {
  if (style === 'manual') return handler;
  if (style === 'retry') {
    return (delivery) => {
      try {
        handler(delivery);
      } catch {
        handler(delivery);
      }
      accept(delivery);
    };
  }
  if (style === 'async') {
    return async (delivery) => {
      await handler(delivery);
      accept(delivery);
    };
  }
  return (delivery) => {
    handler(delivery);
    accept(delivery);
  };
}
