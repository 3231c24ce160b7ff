import { createReadStream } from 'node:fs';
import { type FileHandle, mkdtemp, open, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { parseExactJson } from '../../core/exact-json.js';
import { InvalidInputException } from '../../core/exceptions.js';
import { printable } from '../../core/printable.js';

export interface Line {
  /** Such as "Line 7 of jobs.jsonl". */
  label: string;
  value: unknown;
}

// A CR at the very end may be the first half of a CRLF.
const LINE_BREAK = /\r?\n|\r(?!$)/;
/** Spaces and \u escapes make a line longer than the payload that it stands for. */
const LINE_TO_PAYLOAD = 4;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A file of JSON Lines that can be read more than once, in bounded memory. */
export class JsonLines {
  private constructor(
    private readonly file: FileHandle,
    private readonly name: string,
  ) {}

  /** `-` is standard input. */
  static async open(path: string): Promise<JsonLines> {
    const name = path === '-' ? 'standard input' : printable(path);
    try {
      if (path === '-') return new JsonLines(await spool(process.stdin), name);
      const isFile = (await stat(path)).isFile();
      return new JsonLines(await (isFile ? open(path) : spool(createReadStream(path))), name);
    } catch (error) {
      const { errno, message } = error as NodeJS.ErrnoException;
      throw new InvalidInputException(
        `Cannot read ${name}: ${getSystemErrorMap().get(errno!)?.[1] ?? message}.`,
      );
    }
  }

  /** Yields the lines that are not blank, a block of the file at a time. */
  async *read(maxPayloadBytes: number): AsyncGenerator<Line[]> {
    let count = 0;
    let first: Line | undefined;
    for await (const block of this.blocks(maxPayloadBytes)) {
      first ??= block[0];
      count += block.length;
      yield block;
    }
    if (count === 1 && isListOfObjects(first!.value)) {
      throw new InvalidInputException(
        `All of ${this.name} is one JSON list, which could mean one job or many. For a job from each item, ` +
          `pipe it through jq -c '.[]'. For one job, use --payload.`,
      );
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }

  private async *blocks(maxPayloadBytes: number): AsyncGenerator<Line[]> {
    let number = 0;
    const labelOfNext = (): string => `Line ${number + 1} of ${this.name}`;
    const take = (bytes: string): Line[] => {
      const label = labelOfNext();
      const text = decode(bytes, label).trim();
      number++;
      return text ? [{ label, value: parseExactJson(text, label) }] : [];
    };

    let unfinished = '';
    // As latin1 each byte is one character, so that bad UTF-8 can be pinned to its line.
    const blocks = this.file.createReadStream({ start: 0, autoClose: false, encoding: 'latin1' });
    let heldReturn = '';
    for await (const block of blocks as AsyncIterable<string>) {
      const lines = (heldReturn + block).split(LINE_BREAK);
      heldReturn = block.endsWith('\r') ? '\r' : '';
      lines[0] = unfinished + lines[0];
      unfinished = heldReturn ? lines.pop()!.slice(0, -1) : lines.pop()!;
      yield lines.flatMap(take);
      if (unfinished.length > LINE_TO_PAYLOAD * maxPayloadBytes + block.length) {
        throw new InvalidInputException(
          `${labelOfNext()} is too large: maxPayloadBytes allows ${maxPayloadBytes} bytes.`,
        );
      }
    }
    yield take(unfinished);
  }
}

function isListOfObjects(value: unknown): boolean {
  return Array.isArray(value) && value.length > 0 && value.every((item) => item?.constructor === Object);
}

function decode(bytes: string, label: string): string {
  try {
    return utf8.decode(Buffer.from(bytes, 'latin1'));
  } catch {
    throw new InvalidInputException(`${label} is not valid UTF-8. Save the file as UTF-8.`);
  }
}

/** Copies a pipe to a file without a name, so that no transaction waits for a slow writer and no copy stays behind. */
async function spool(pipe: AsyncIterable<Buffer>): Promise<FileHandle> {
  const folder = await mkdtemp(join(tmpdir(), 'queuety-'));
  const file = await open(join(folder, 'input'), 'w+');
  await rm(folder, { recursive: true });
  await writeFile(file, pipe);
  return file;
}
