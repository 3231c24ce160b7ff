export const quoteName = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** Means the same whatever `standard_conforming_strings` says. */
export const literal = (text: string): string => `E'${text.replace(/['\\]/g, '$&$&')}'`;
