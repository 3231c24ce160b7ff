import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { toQuery } from '../data/api.js';
import { changeFilter, linkTo, type PageProps, type RouteParams } from '../data/route.js';

interface Place {
  page: string;
  params: RouteParams;
}

export function Tabs({
  page,
  params,
  name,
  choices,
}: Place & { name: keyof RouteParams; choices: { value?: string; label: string; badge?: string }[] }) {
  return (
    <nav class="tabs" aria-label={name}>
      {choices.map(({ value, label, badge }) => (
        <a
          key={label}
          href={linkTo(page, { ...params, cursor: undefined, after: undefined, [name]: value })}
          // Leaving a filter's field applies its text, which can move the tabs. So the focus moves only once the click is complete.
          onMouseDown={(event) => event.preventDefault()}
          onClick={(event) => {
            if (event.ctrlKey || event.metaKey || event.shiftKey) return;
            event.preventDefault();
            event.currentTarget.focus();
            changeFilter({ [name]: value }, page);
          }}
          aria-current={params[name] === value}
        >
          {label} {badge && <span class="muted">{badge}</span>}
        </a>
      ))}
    </nav>
  );
}

export function QueueFilter({ params, overview }: Pick<PageProps, 'params' | 'overview'>) {
  const { queue = '' } = params;
  const names = new Set(['', ...(overview.data?.queues.map((each) => each.queue) ?? []), queue]);
  return (
    <select
      aria-label="Queue"
      value={queue}
      onChange={(event) => changeFilter({ queue: event.currentTarget.value })}
    >
      {[...names].map((name) => (
        <option key={name} value={name}>
          {name || 'All queues'}
        </option>
      ))}
    </select>
  );
}

/** Applies on Enter, on leaving the field and on emptying it. Back and Forward discard text that is not applied yet. */
export function TextFilter({
  params,
  name,
  label,
  suggestions = [],
}: {
  params: RouteParams;
  name: keyof RouteParams;
  label: string;
  suggestions?: readonly string[];
}) {
  const applied = params[name] ?? '';
  const [text, setText] = useState(applied);
  const typedAt = useRef('');
  // `useEffect` runs a frame later, and would erase what was typed in that frame.
  useLayoutEffect(() => setText(applied), [toQuery(params)]);
  const apply = (value: string): void =>
    changeFilter({ [name]: suggestions.includes(value) ? value : value.trim() });
  return (
    <>
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        list={`${name}-suggestions`}
        value={text}
        onInput={({ currentTarget: { value } }) => {
          setText(value);
          typedAt.current = location.hash;
          if (value === '') apply(value);
        }}
        onChange={(event) => typedAt.current === location.hash && apply(event.currentTarget.value)}
      />
      <datalist id={`${name}-suggestions`}>
        {suggestions.map((value) => (
          <option key={value} value={value} />
        ))}
      </datalist>
    </>
  );
}

/** Pages by cursor, so each link leads to the adjacent rows even if new rows have arrived. */
export function Pager({
  page,
  params,
  nextCursor,
  newerThan = null,
}: Place & { nextCursor: number | null; newerThan?: number | null }) {
  const isFirst = !params.cursor && !params.after;
  if (isFirst && nextCursor === null) return null;
  const link = (label: string, to: { cursor?: number; after?: number }) => (
    <a class="button" href={linkTo(page, { ...params, cursor: undefined, after: undefined, ...to })}>
      {label}
    </a>
  );
  return (
    <nav class="pager" aria-label="Pages">
      {!isFirst && link('Newest', {})}
      {newerThan !== null && link('Newer', { after: newerThan })}
      {nextCursor !== null && link('Older', { cursor: nextCursor })}
    </nav>
  );
}
