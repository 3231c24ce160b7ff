import type { Readable } from 'node:stream';
import { InvalidInputException } from '../core/exceptions.js';

/** Fastify reads the body itself and keeps Node's request as `raw`. Express reads it only if the app has a parser for text. */
interface WithBody {
  body?: unknown;
  raw?: Readable;
}

/** An action's data comes as plain text, which the app's JSON parser and that parser's size limit leave alone. */
export async function readBody(request: object, mostBytes: number): Promise<string> {
  const { body, raw = request as Readable } = request as WithBody;
  if (typeof body === 'string' || Buffer.isBuffer(body)) return body.toString();
  if (raw.readableEnded) return '';
  const parts: Buffer[] = [];
  let bytes = 0;
  // What is over the limit is read and dropped, because a browser shows no answer while it is still sending.
  for await (const part of raw as AsyncIterable<Buffer>)
    if ((bytes += part.length) <= mostBytes) parts.push(part);
  if (bytes > mostBytes) throw new InvalidInputException(`The data is larger than ${mostBytes} bytes.`);
  return Buffer.concat(parts).toString();
}
