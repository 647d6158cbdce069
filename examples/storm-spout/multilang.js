// Storm's multilang protocol: JSON values on standard input and output, each followed by a line that says "end".
import { createInterface } from 'node:readline';

export async function* readMessages() {
  let lines = [];
  for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    if (line !== 'end') lines.push(line);
    else {
      yield JSON.parse(lines.join('\n'));
      lines = [];
    }
  }
}

export function writeMessages(messages) {
  process.stdout.write(messages.map((message) => `${JSON.stringify(message)}\nend\n`).join(''));
}
