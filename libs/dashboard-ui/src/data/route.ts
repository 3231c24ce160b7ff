import { useLayoutEffect, useState } from 'preact/hooks';
import { type Params, toQuery, type View } from './api.js';
import type { Reading } from './use-view.js';

export type RouteParams = { [Key in keyof Params]?: string };

/** Every page gets the two readings that the sidebar keeps fresh. */
export interface PageProps {
  params: RouteParams;
  overview: Reading<View<'overview'>>;
  workers: Reading<View<'workers'>>;
}

export const linkTo = (page: string, params: Params = {}): string => `#/${page}${toQuery(params)}`;

function navigate(method: 'assign' | 'replace', link: string): void {
  location[method](link);
  // The browser's own event can come after further keystrokes, which a field that follows the URL would then lose.
  dispatchEvent(new Event('hashchange'));
}

export const goTo = (page: string, params?: Params): void => navigate('assign', linkTo(page, params));

function routeOf(hash: string): { page: string; params: RouteParams } {
  const [, page, query] = /^#?\/?([^?]*)(.*)$/.exec(hash)!;
  return { page: page || 'overview', params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Changes the filter and returns to the first page. It rereads the URL, which a field may just have changed on blur. */
export function changeFilter(changes: RouteParams, otherPage?: string): void {
  const { page, params } = routeOf(location.hash);
  goTo(otherPage ?? page, { ...params, cursor: undefined, after: undefined, offset: undefined, ...changes });
}

/** Changes the URL without adding a history entry, so that Back does not step through each typed character. */
export function keepInAddress(changes: RouteParams): void {
  const { page, params } = routeOf(location.hash);
  navigate('replace', linkTo(page, { ...params, ...changes }));
}

/** The route is in the fragment, so the server has one page to serve, wherever it is mounted. */
export function useRoute(): { hash: string; page: string; params: RouteParams } {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  return { hash, ...routeOf(hash) };
}
