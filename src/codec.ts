export * from './codec/index.js';
export { type DecodedFrame, FrameDecoder } from './frame-reader/frame-decoder.js';
