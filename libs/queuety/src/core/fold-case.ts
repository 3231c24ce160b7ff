const IS_ASCII = /^[\0-\x7f]*$/;
/** In other scripts a mark makes another letter, or is a vowel. */
const ACCENTS = /(?<=[\p{sc=Latin}\p{sc=Greek}])[\u0300-\u036f]+/gu;
/** Greek has two small sigmas, Turkish has an i without a dot, and Unicode does not count a stroke as an accent. */
const PLAIN_LETTERS: Record<string, string> = { ς: 'σ', ı: 'i', ø: 'o', ł: 'l', đ: 'd' };

/** For comparing text whatever its case, its accents and its Unicode form. */
export function foldCase(text: string): string {
  const lower = text.toLowerCase();
  if (IS_ASCII.test(lower)) return lower;
  // Normalizing would replace the compatibility forms of Han characters with others, which a search in SQL could not foresee.
  return lower
    .replace(/[^\uf900-\ufaff\ud87e]+/g, (run) => run.normalize('NFD').replace(ACCENTS, '').normalize('NFC'))
    .replace(/[ςıøłđ]/g, (letter) => PLAIN_LETTERS[letter]!);
}

/** The same, but a letter with an accent stays another letter. */
export const foldKeepingAccents = (text: string): string =>
  text
    .toLowerCase()
    .replaceAll('ς', 'σ')
    .replace(/i\u0307|ı/g, 'i')
    .normalize();
