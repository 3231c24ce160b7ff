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

function navigate(method: 'assign' | 'replace', link: string, isFilterChange = false): void {
  location[method](link);
  // The browser's own event can come after further keystrokes, which a field that follows the URL would then lose.
  dispatchEvent(new CustomEvent('hashchange', { detail: isFilterChange }));
}

export const goTo = (page: string, params?: Params): void => navigate('assign', linkTo(page, params));

function routeOf(hash: string): { page: string; params: RouteParams } {
  const [, page, query] = /^#?\/?([^?]*)(.*)$/.exec(hash)!;
  return { page: page || 'overview', params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Changes the filter and returns to the first page. It rereads the URL, which a field may just have changed on blur. */
export function changeFilter(changes: RouteParams, listPage?: string): void {
  const { page, params } = routeOf(location.hash);
  const changed = { ...params, cursor: undefined, after: undefined, offset: undefined, ...changes };
  navigate('assign', linkTo(listPage ?? page, changed), (listPage ?? page) === page);
}

/** Changes the URL without adding a history entry, so that Back does not step through each typed character. */
export function keepInAddress(changes: RouteParams): void {
  const { page, params } = routeOf(location.hash);
  navigate('replace', linkTo(page, { ...params, ...changes }));
}

/** The route is in the fragment, so the server has one page to serve, wherever it is mounted. */
export function useRoute(): { hash: string; isFilterChange: boolean; page: string; params: RouteParams } {
  const [visit, setVisit] = useState({ hash: location.hash, isFilterChange: false });
  useLayoutEffect(() => {
    const follow = (event?: Event): void => {
      const next = {
        hash: location.hash,
        isFilterChange: event instanceof CustomEvent && event.detail === true,
      };
      setVisit((last) => (last.hash === next.hash ? last : next));
    };
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  return { ...visit, ...routeOf(visit.hash) };
}
