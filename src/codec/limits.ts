/** How deep lists, maps, arrays, tables and described values may nest, in either direction. */
export const MAX_NESTING = 100;

/** How many elements one frame or one message may hold, over all its containers, in either direction. */
export const MAX_ELEMENTS = 200_000;
