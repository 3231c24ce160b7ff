import type { FunctionComponent } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Empty, Page } from '../components/layout.js';
import { enterPage } from '../data/history.js';
import { lacks } from '../data/permissions.js';
import { linkTo, type PageProps, useRoute } from '../data/route.js';
import { useView } from '../data/use-view.js';
import { AuditPage } from '../pages/audit.js';
import { BatchesPage } from '../pages/batches.js';
import { BuriedPage } from '../pages/buried.js';
import { JobPage } from '../pages/job.js';
import { JobsPage } from '../pages/jobs.js';
import { KeysPage } from '../pages/keys.js';
import { LimitsPage } from '../pages/limits.js';
import { OverviewPage } from '../pages/overview.js';
import { SchedulesPage } from '../pages/schedules.js';
import { WorkersPage } from '../pages/workers.js';
import { FeedbackProvider } from './feedback.js';
import { Sidebar } from './sidebar.js';

const PAGES = new Map<string, FunctionComponent<PageProps>>([
  ['overview', OverviewPage],
  ['jobs', JobsPage],
  ['job', JobPage],
  ['buried', BuriedPage],
  ['workers', WorkersPage],
  ['limits', LimitsPage],
  ['keys', KeysPage],
  ['schedules', SchedulesPage],
  ['batches', BatchesPage],
  ['audit', AuditPage],
]);

function MissingPage() {
  return (
    <Page title="Not found">
      <Empty icon="warning" title="There is no such page">
        <a href={linkTo('overview')}>Go to the overview</a>
      </Empty>
    </Page>
  );
}

export function App() {
  const { hash, isFilterChange, page, params } = useRoute();
  const readings = { overview: useView('overview'), workers: useView('workers') };
  const main = useRef<HTMLElement>(null);
  // Error groups are made from the text of errors, so a viewer who may not see that gets the plain list.
  const isUngrouped = page === 'buried' && lacks('payloads');
  const Current = isUngrouped ? JobsPage : (PAGES.get(page) ?? MissingPage);

  // The keyboard goes on from the top of the new page, and not from the link that led there. A change to a filter
  // also leads back to the list's first page, but must not move the focus, because the user may still be typing.
  useLayoutEffect(() => {
    if (!isFilterChange) main.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page, params.id, params.cursor, params.after]);
  useLayoutEffect(() => {
    const top = enterPage();
    if (top !== undefined) scrollTo(0, top);
  }, [hash]);

  return (
    <FeedbackProvider>
      <Sidebar {...readings} current={page === 'job' ? 'jobs' : page} />
      <main ref={main} tabIndex={-1}>
        <Current {...readings} params={isUngrouped ? { ...params, status: 'buried' } : params} />
      </main>
    </FeedbackProvider>
  );
}
