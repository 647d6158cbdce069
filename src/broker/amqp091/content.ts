/** Writes the content header and the body frames of a message. */
import { BODY_FRAME, beginFrame, endFrame, FRAME_OVERHEAD } from '../../codec/amqp091/frames.js';
import { writeProperties } from '../../codec/amqp091/properties.js';
import { beginContentHeader, setBodySize, writeBody } from '../../codec/amqp091/unrolled.js';
import type { ByteWriter } from '../../codec/byte-writer.js';
import { append } from '../bytes.js';
import { deliveredAs091 } from '../history.js';
import type { Message } from '../message.js';

/** A message that the broker has nothing to add to is copied as it came. */
export function writeContent(
  writer: ByteWriter,
  channel: number,
  frameSize: number,
  message: Message,
  isQuorum: boolean,
): void {
  const isUnchanged =
    message.protocol === '0-9-1' && message.route.history === undefined && !(isQuorum && message.returns > 0);
  if (isUnchanged) writeAsStored(writer, channel, frameSize, message);
  else writeConverted(writer, channel, frameSize, message, isQuorum);
}

function writeAsStored(writer: ByteWriter, channel: number, frameSize: number, message: Message): void {
  const { page, start, split, end } = message;
  const header = beginContentHeader(writer, channel);
  setBodySize(writer, header, end - split);
  append(writer, page.slab, start, split);
  endFrame(writer, header);
  if (end - split > frameSize - FRAME_OVERHEAD) {
    writeBody(writer, channel, page.slab.slice(split, end), frameSize);
  } else if (end > split) {
    const body = beginFrame(writer, BODY_FRAME, channel);
    append(writer, page.slab, split, end);
    endFrame(writer, body);
  }
}

function writeConverted(
  writer: ByteWriter,
  channel: number,
  frameSize: number,
  message: Message,
  isQuorum: boolean,
): void {
  const { properties, body } = deliveredAs091(message, isQuorum);
  const header = beginContentHeader(writer, channel);
  writeProperties(writer, properties);
  endFrame(writer, header);
  setBodySize(writer, header, writeBody(writer, channel, body, frameSize));
}
