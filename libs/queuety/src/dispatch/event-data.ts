import { checkEvent, isEventContract } from '../core/event-contract.js';
import { InvalidInputException } from '../core/exceptions.js';
import { decodePayload, encodePayload } from '../core/payload.js';
import { parsePayload } from '../handlers/payload-schema.js';

export interface EventDraft {
  name: string;
  /** Resolves to the data that is stored, or rejects if the event's schema refuses it. */
  parse(): Promise<string>;
}

/**
 * Encodes an event's data now, so that later changes to it do not count. The sender applies the contract's schema and
 * stores the parsed data, because a receiver may have several events, and a workflow's replay must get the same value.
 */
export function draftEvent(event: unknown, data: unknown, maxBytes: number): EventDraft {
  const encode = (value: unknown): string => encodePayload(value, maxBytes, "The event's data");
  const name = checkEvent(event, "The event's name");
  const schema = isEventContract(event) ? event.schema : undefined;
  const given = encode(data);
  return {
    name,
    parse: async () =>
      schema ? encode(await parsePayload(schema, decodePayload(given), name, InvalidInputException)) : given,
  };
}
