// The two ends of a socket that moves as many bytes as a job does, within the same window, and parses nothing.
// The receiver's whole protocol is a 32-bit count of the messages it has had.

const WRITE_BYTES = 256 << 10;

/** Sends `wireSize` bytes for each message, and tells `onCount` how many the other end has had. */
export function sendBare(socket, { wireSize, window }, onCount) {
  const batch = Math.ceil(WRITE_BYTES / wireSize);
  const slab = Buffer.alloc(batch * wireSize);
  let sent = 0;
  let received = 0;
  const pump = () => {
    while (sent - received < window && !socket.writableNeedDrain) {
      const count = Math.min(batch, window - (sent - received));
      sent += count;
      socket.write(slab.subarray(0, count * wireSize));
    }
  };
  socket.on('drain', pump).on('readable', () => {
    for (let word = socket.read(4); word?.length === 4; word = socket.read(4)) received = word.readUInt32BE();
    onCount(received);
    pump();
  });
  pump();
}

/** Returns what to call with the length of each read. Answers for a quarter of the window at a time. */
export function receiveBare(socket, { wireSize, window }, onCount) {
  let bytes = 0;
  let answered = 0;
  return (length) => {
    bytes += length;
    const count = Math.floor(bytes / wireSize);
    if (count - answered < window / 4) return;
    answered = count;
    const word = Buffer.allocUnsafe(4);
    word.writeUInt32BE(count);
    socket.write(word);
    onCount(count);
  };
}
