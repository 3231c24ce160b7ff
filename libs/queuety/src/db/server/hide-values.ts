// From the first quotation mark, brace or hex literal on. The apostrophe of "can't" is none.
const FIRST_VALUE_ON = /(?:["{]|\b0x|(?<![a-z]{2})'|'(?![ts] )).*/is;

/** Cuts a server's message where it may begin to quote a payload, and then adds `ending`. */
export function hideValues(message: string, ending: string): string {
  return message.replace(FIRST_VALUE_ON, () => `…${ending}`);
}
