import { sortOf } from '../core/paging.js';
import { disclose, shown } from './disclosure.js';
import type { Params } from './parameters.js';
import { type DashboardPermission, PERMISSION_OF_ACTION } from './permissions.js';
import { VIEW_ACCESS } from './view-access.js';
import type { Viewer } from './viewer.js';

/** The viewer lacks a permission. */
export class Denial extends Error {}

/** What one viewer may do with one route. */
export interface Grant {
  params: Params;
  /** Returns the part of the route's answer that the viewer may see. */
  filter(answer: unknown): unknown;
}

/** Any other parameter needs 'payloads', because the jobs that a filter finds give away what they hold. */
const OPEN_PARAMETERS = new Set<string>([
  ...(['id', 'status', 'queue', 'handler', 'schedule', 'undo', 'attempts', 'workerId'] as const),
  ...(['jobGroup', 'batchId', 'parentId', 'asOf', 'cursor', 'after', 'offset', 'window'] as const),
  ...(['event', 'delay', 'priority', 'target', 'max'] as const),
] satisfies (keyof Params)[]);

const OUTCOME = shown('id', 'count', 'isDone', 'max', 'codedMax', 'isOverridden');

const VIEWS = new Map(Object.entries(VIEW_ACCESS));
const ACTIONS = new Map(Object.entries(PERMISSION_OF_ACTION));

export const seesUserData = ({ can }: Viewer): boolean => can.includes('payloads');

export function demand({ can }: Viewer, permission: DashboardPermission | undefined): void {
  if (!permission) throw new Denial('No permission covers this request.');
  if (!can.includes(permission)) throw new Denial(`You do not have the permission “${permission}”.`);
}

function withoutUserData(params: Params, isAllowed: (name: string) => boolean = () => false): Params {
  const closed = Object.keys(params).find((name) => !OPEN_PARAMETERS.has(name) && !isAllowed(name));
  if (closed) throw new Denial(`You need the permission “payloads” to use “${closed}” here.`);
  return { ...params, withoutUserData: true };
}

export function grantView(viewer: Viewer, view: string, params: Params): Grant {
  const access = VIEWS.get(view);
  demand(viewer, access && 'view');
  if (access === 'payloads') demand(viewer, 'payloads');
  if (seesUserData(viewer)) return { params, filter: (answer) => answer };
  const { discloses, isSearchable = false } = access as Exclude<typeof access, string | undefined>;
  const { rows = {} } = discloses as { rows?: Record<string, unknown> };
  const isAllowed = (name: string): boolean =>
    name === 'search' ? isSearchable : name === 'sort' && rows[sortOf(params.sort!).key] === true;
  return { params: withoutUserData(params, isAllowed), filter: (answer) => disclose(answer, discloses) };
}

export function grantAction(viewer: Viewer, action: string, params: Params): Grant {
  demand(viewer, ACTIONS.get(action));
  if (seesUserData(viewer)) return { params, filter: (answer) => answer };
  return {
    params: withoutUserData(params),
    filter: (answer) => (typeof answer === 'number' ? answer : disclose(answer, OUTCOME)),
  };
}
