/** What a network, or a broken peer, does to bytes. */
import fc, { type Arbitrary } from 'fast-check';

/** The same bytes, cut anywhere. */
export function anyChunking(bytes: Uint8Array): Arbitrary<Buffer[]> {
  return fc.array(fc.nat(bytes.length), { maxLength: 40, size: 'max' }).map((cuts) => {
    const edges = [...new Set([0, ...cuts, bytes.length])].sort((a, b) => a - b);
    return edges.slice(1).map((end, index) => Buffer.from(bytes.subarray(edges[index], end)));
  });
}

/** The bytes with a few of them changed, added or taken out. The result may by chance still be legal. */
export function damaged(bytes: Uint8Array): Arbitrary<Buffer> {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0x00, 0x7f, 0x80, 0xff));
  const overwrite = fc.array(byte, { minLength: 1, maxLength: 4 }).map((added) => ({ added, removed: added.length }));
  const splice = fc.record({ added: fc.array(byte, { maxLength: 4 }), removed: fc.nat(8) });
  const edit = fc.tuple(fc.nat(bytes.length), fc.oneof({ weight: 3, arbitrary: overwrite }, splice));
  return fc.array(edit, { minLength: 1, maxLength: 3 }).map((edits) => {
    const result = [...bytes];
    for (const [at, { added, removed }] of edits) result.splice(at, removed, ...added);
    return Buffer.from(result);
  });
}
