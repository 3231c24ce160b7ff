import { BadRequestException } from '@nestjs/common';

const LONGEST_EMAIL = 191;
const MOST_ITEMS = 100;
const LONGEST_TEXT = 50_000;
const LONGEST_QUESTION = 200;

export function toEmail(value: unknown): string {
  const email = typeof value === 'string' ? value.trim().toLowerCase() : '';
  if (email.length <= LONGEST_EMAIL && /^[!-?A-~]+@[\w.-]+$/.test(email)) return email;
  throw new BadRequestException(`email must be an address of at most ${LONGEST_EMAIL} characters.`);
}

export function toSku(value: unknown): string {
  const sku = typeof value === 'string' ? value.trim().toLowerCase() : '';
  if (/^[\w-]{1,40}$/.test(sku)) return sku;
  throw new BadRequestException('sku must be 1 to 40 letters, digits or dashes.');
}

export function toSkus(value: unknown): string[] {
  if (Array.isArray(value) && value.length > 0 && value.length <= MOST_ITEMS) return value.map(toSku);
  throw new BadRequestException(`skus must list 1 to ${MOST_ITEMS} products.`);
}

export function toQuantity(value: unknown = 1): number {
  if (typeof value === 'number' && Number.isInteger(value) && value > 0 && value <= MOST_ITEMS) return value;
  throw new BadRequestException(`quantity must be a whole number from 1 to ${MOST_ITEMS}.`);
}

export function toText(value: unknown): string {
  if (typeof value === 'string' && value.trim() !== '' && value.length <= LONGEST_TEXT) return value;
  throw new BadRequestException(`text must have 1 to ${LONGEST_TEXT} characters.`);
}

export function toQuestion(value: unknown): string {
  if (typeof value === 'string' && value.trim() !== '' && value.length <= LONGEST_QUESTION)
    return value.trim();
  throw new BadRequestException(`question must have 1 to ${LONGEST_QUESTION} characters.`);
}

export function toEventId(value: unknown): string {
  if (typeof value === 'string' && /^[\w-]{1,100}$/.test(value)) return value;
  throw new BadRequestException('id must be 1 to 100 letters, digits or dashes.');
}

export function toOrderId(value: unknown): number {
  if (typeof value === 'number' && Number.isSafeInteger(value) && value > 0) return value;
  throw new BadRequestException('orderId must be a whole number above 0.');
}
