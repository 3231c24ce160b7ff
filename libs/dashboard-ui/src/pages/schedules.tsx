import { Action } from '../components/action.js';
import { TextFilter } from '../components/controls.js';
import { Card, Empty, Loaded, Page } from '../components/layout.js';
import { Badge, Time } from '../components/marks.js';
import { pagedByRoute, PagedTable } from '../components/paged-table.js';
import type { Column } from '../components/table.js';
import { type View, write } from '../data/api.js';
import { duration, PRIORITIES, timeIn } from '../data/format.js';
import { linkTo, type PageProps } from '../data/route.js';
import { useView } from '../data/use-view.js';

type Schedule = View<'schedules'>['rows'][number];

function LastRun({ lastJob, lastRunAt }: Schedule) {
  if (!lastJob) return <Time at={lastRunAt} />;
  return (
    <a href={linkTo('job', { id: lastJob.id })}>
      <Badge tone={lastJob.status} />
      <small>
        {lastJob.startedAt ? (
          <>
            started <Time at={lastJob.startedAt} />
          </>
        ) : (
          'not started'
        )}
      </small>
    </a>
  );
}

function NextRun({ paused, isOverdue, nextRunAt, timeZone }: Schedule) {
  if (paused) return <Badge tone="pending">Paused</Badge>;
  return (
    <>
      {isOverdue && <Badge tone="buried">Overdue</Badge>} <Time at={nextRunAt} />
      {timeZone && <small>{timeIn(timeZone, nextRunAt)}</small>}
    </>
  );
}

function ScheduleActions({ name: schedule, paused }: Schedule) {
  const toggle = () =>
    write(paused ? 'resume-schedule' : 'pause-schedule', { schedule }).then(
      () => `“${schedule}” is ${paused ? 'resumed' : 'paused'}.`,
    );
  return (
    <>
      <Action
        action="run-schedule"
        label="Run now"
        subject={schedule}
        run={() => write('run-schedule', { schedule }).then((id) => `Dispatched job ${id}.`)}
      />
      <Action action="pause-schedule" label={paused ? 'Resume' : 'Pause'} subject={schedule} run={toggle} />
    </>
  );
}

const COLUMNS: Column<Schedule>[] = [
  {
    title: 'Schedule',
    kind: 'wide',
    sortBy: 'name',
    cell: ({ name, handler, declared, overlap, queue, priority }) => (
      <>
        <a class="name" href={linkTo('jobs', { schedule: name })}>
          {name}
        </a>
        <small class="line">
          {declared ? 'From a decorator' : `Runs ${handler}`}, overlap: {overlap}
          {queue !== null && `, queue: ${queue}`}
          {priority !== null && `, priority: ${PRIORITIES[priority]}`}
        </small>
      </>
    ),
  },
  {
    title: 'When',
    cell: ({ cron, timeZone, every }) =>
      every === null ? (
        <>
          <code>{cron}</code>
          <small>{timeZone}</small>
        </>
      ) : (
        `Every ${duration(every * 1000)}`
      ),
  },
  { title: 'Last run', kind: 'number', sortBy: 'lastRunAt', cell: (schedule) => <LastRun {...schedule} /> },
  { title: 'Next run', kind: 'number', sortBy: 'nextRunAt', cell: (schedule) => <NextRun {...schedule} /> },
  { title: 'Actions', kind: 'actions', cell: (schedule) => <ScheduleActions {...schedule} /> },
];

export function SchedulesPage({ params }: PageProps) {
  const reading = useView('schedules', params);
  return (
    <Page
      title="Schedules"
      note="Soonest first. They fire only while a worker runs."
      tools={<TextFilter params={params} name="search" label="Find a schedule" />}
    >
      <Loaded reading={reading}>
        {(page) => (
          <Card>
            {page.total > 0 ? (
              <PagedTable
                columns={COLUMNS}
                page={page}
                keyOf={({ name }) => name}
                {...pagedByRoute(params)}
              />
            ) : (
              <Empty icon="schedules" title={params.search ? 'No schedule matches' : 'No schedules'}>
                Put <code>{"@QueuetySchedule({ cron: '0 3 * * *' })"}</code> on a handler.
              </Empty>
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
