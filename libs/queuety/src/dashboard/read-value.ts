import { InvalidInputException } from '../core/exceptions.js';
import { parseExactJson } from '../core/exact-json.js';

const DEEPEST = 200;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/y;
const NUMBER = /-?\d+(?:\.\d+)?(?:e[+-]?\d+)?/iy;
const WORDS = new Map<string, unknown>([
  ['true', true],
  ['false', false],
  ['null', null],
  ['undefined', undefined],
  ['NaN', NaN],
  ['Infinity', Infinity],
  ['-Infinity', -Infinity],
]);

/** Reads what `showValue` writes: JSON, and forms such as `Date(…)`, `12n` and `Map { … }`. */
class Reader {
  private at = 0;

  constructor(private readonly text: string) {}

  whole(): unknown {
    const value = this.value(0);
    this.need(/$/y);
    return value;
  }

  private value(depth: number): unknown {
    if (depth > DEEPEST) throw new InvalidInputException('The data is nested too deeply.');
    const item = (): unknown => this.value(depth + 1);
    const pair = <Key>(key: Key, between: RegExp): [Key, unknown] => (this.need(between), [key, item()]);
    if (this.take(/\[/y)) return this.list(/]/y, item);
    if (this.take(/{/y)) return Object.fromEntries(this.list(/}/y, () => pair(this.string(), /:/y)));
    if (this.take(/Set\s*{/y)) return new Set(this.list(/}/y, item));
    if (this.take(/Map\s*{/y)) return new Map(this.list(/}/y, () => pair(item(), /=>/y)));
    return this.leaf();
  }

  private leaf(): unknown {
    const time = this.take(/Date\(([^)]*)\)/y)?.[1];
    if (time !== undefined)
      return time === 'invalid' || Number.isFinite(Date.parse(time)) ? new Date(time) : this.fail();
    const [, kind, hex] = this.take(/(Buffer|Uint8Array)\(([\da-f\s]*)\)/y) ?? [];
    if (hex !== undefined) {
      const digits = hex.replace(/\s/g, '');
      const bytes = digits.length % 2 === 0 ? Buffer.from(digits, 'hex') : this.fail();
      return kind === 'Buffer' ? bytes : new Uint8Array(bytes);
    }
    const integer = this.take(/(-?\d+)n/y)?.[1];
    if (integer) return BigInt(integer);
    const number = this.take(NUMBER)?.[0];
    if (number) return this.json(number);
    const word = this.take(/true|false|null|undefined|NaN|-?Infinity/y)?.[0];
    return word ? WORDS.get(word) : this.string();
  }

  private string(): string {
    return this.json(this.need(STRING)) as string;
  }

  private json(token: string): unknown {
    try {
      return parseExactJson(token, 'The data');
    } catch {
      this.at -= token.length;
      return this.fail();
    }
  }

  private list<Item>(end: RegExp, read: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.take(end)) {
      if (items.length > 0) this.need(/,/y);
      items.push(read());
    }
    return items;
  }

  private take(pattern: RegExp): RegExpExecArray | null {
    while (/\s/.test(this.text.charAt(this.at))) this.at++;
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.text);
    if (match) this.at += match[0].length;
    return match;
  }

  private need(pattern: RegExp): string {
    return (this.take(pattern) ?? this.fail())[0];
  }

  private fail(): never {
    const lines = this.text.slice(0, this.at).split('\n');
    throw new InvalidInputException(
      `The data is not valid JSON (line ${lines.length}, column ${lines.at(-1)!.length + 1}).`,
    );
  }
}

/** Empty text is no value. A refusal never quotes the text. */
export const readTypedValue = (text = ''): unknown =>
  text.trim() === '' ? undefined : new Reader(text).whole();
