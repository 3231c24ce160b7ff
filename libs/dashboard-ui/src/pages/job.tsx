import type { ComponentChildren } from 'preact';
import { JobActions } from '../components/job-actions.js';
import { attemptsOf, JobStatus } from '../components/job-status.js';
import { Card, Loaded, Page } from '../components/layout.js';
import { Badge, BatchMeter, Time } from '../components/marks.js';
import { type Column, Table } from '../components/table.js';
import type { JobLine, View } from '../data/api.js';
import { duration, fullTime, plural, PRIORITIES } from '../data/format.js';
import { goBack } from '../data/history.js';
import { linkTo, type PageProps } from '../data/route.js';
import { useView } from '../data/use-view.js';
import { JobSteps } from './job-steps.js';
import { JobStream } from './job-stream.js';
import { FailedUndo, UndoBadge } from './job-undo.js';
import { JobWait } from './job-wait.js';

type Job = View<'job'>;

function Tags({ tags }: Pick<Job, 'tags'>) {
  return (
    <span class="tags">
      {tags.map((tag) => (
        <a key={tag} href={linkTo('jobs', { tag })}>
          {tag}
        </a>
      ))}
    </span>
  );
}

function Facts({ job }: { job: Job }) {
  const { queue, schedule, startedAt, finishedAt, worker } = job;
  const hasRunToEnd = job.status === 'completed' && startedAt && finishedAt;
  // A job that has ended before its time will never be due.
  const hasDueTime = finishedAt === null || job.availableAt <= finishedAt;
  const facts: [string, ComponentChildren][] = [
    ['Status', <Badge tone={job.status} />],
    ['Undo', job.undo && <UndoBadge undo={job.undo} />],
    ['Queue', <a href={linkTo('jobs', { queue })}>{queue}</a>],
    ['Parent', job.parentId && <a href={linkTo('job', { id: job.parentId })}>job {job.parentId}</a>],
    ['Schedule', schedule && <a href={linkTo('jobs', { schedule })}>{schedule}</a>],
    ['Event', job.event],
    ['Tags', job.tags.length > 0 && <Tags tags={job.tags} />],
    ['Priority', PRIORITIES[job.priority]],
    ['Attempts', attemptsOf(job)],
    ['Created', <Time at={job.createdAt} />],
    ['Due', hasDueTime && <Time at={job.availableAt} />],
    ['Started', <Time at={startedAt} />],
    ['Finished', <Time at={finishedAt} />],
    ['Run time', hasRunToEnd && duration(Math.max(0, Date.parse(finishedAt) - Date.parse(startedAt)))],
    ['Worker', worker && `${worker.host}, process ${worker.pid}`],
  ];
  return (
    <dl class="card facts">
      {facts
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

function Value({ title, value, id }: { title: string; value: Job['result']; id: number }) {
  if (!value) return null;
  return (
    <Card
      title={title}
      note={value.isClipped && `Shortened. “queuety inspect ${id} --json” gives all of it.`}
    >
      <pre tabIndex={0}>{value.text}</pre>
    </Card>
  );
}

function Errors({ errors }: Pick<Job, 'errors'>) {
  if (errors.length === 0) return null;
  return (
    <Card title="Errors" note="Newest first">
      {errors.toReversed().map(({ attempt, at, name, message, stack }, index) => (
        <details key={`${attempt} ${at}`} open={index === 0}>
          <summary>
            <span class="line">
              <strong class="error">{name}</strong> {message}
            </span>
            <small>
              {attempt > 0 && `Attempt ${attempt} · `}
              <Time at={at} />
            </small>
          </summary>
          <pre tabIndex={0}>{stack?.includes(message) ? stack : `${message}\n${stack ?? ''}`}</pre>
        </details>
      ))}
    </Card>
  );
}

function Log({ logs }: Pick<Job, 'logs'>) {
  if (logs.length === 0) return null;
  // Indented, so that a line break in the text cannot pass for a new entry.
  const lines = logs.map(
    ({ at, attempt, text }) => `${fullTime(at)} · attempt ${attempt}  ${text.replaceAll('\n', '\n    ')}`,
  );
  return (
    <Card title="Log" note="Oldest first">
      <pre tabIndex={0}>{lines.join('\n')}</pre>
    </Card>
  );
}

function Chain({
  chain: { id, total, links },
  current,
}: {
  chain: NonNullable<Job['chain']>;
  current: number;
}) {
  const columns: Column<JobLine>[] = [
    {
      title: 'Link',
      kind: 'wide',
      cell: (link) => (
        <a class="name" href={linkTo('job', { id: link.id })} aria-current={link.id === current}>
          {link.handler} <span class="muted">{link.id === current ? 'this job' : `#${link.id}`}</span>
        </a>
      ),
    },
    { title: 'Status', cell: (link) => <JobStatus job={link} /> },
    { title: 'Finished', kind: 'number', cell: (link) => <Time at={link.finishedAt} /> },
  ];
  return (
    <Card title="Chain" tools={<a href={linkTo('jobs', { jobGroup: id })}>{plural(total, 'link')}</a>}>
      <Table columns={columns} rows={links} keyOf={(link) => link.id} />
    </Card>
  );
}

export function JobPage({ params: { id }, workers }: PageProps) {
  const reading = useView('job', { id });
  const found = reading.error?.status === 404 ? undefined : reading.data;
  return (
    <Page
      title={found ? `${found.handler} #${found.id}` : `Job ${id ?? ''}`}
      tools={found && <JobActions job={found} isFull onDeleted={() => goBack('jobs')} />}
    >
      <Loaded reading={reading}>
        {(job) => (
          <>
            <JobWait job={job} workers={workers} />
            <FailedUndo job={job} />
            <Facts job={job} />
            <JobSteps job={job} />
            <Errors errors={job.errors} />
            <JobStream stream={job.stream} />
            <Log logs={job.logs} />
            <Value id={job.id} title="Progress" value={job.progress} />
            <Value id={job.id} title="Payload" value={job.payload} />
            <Value id={job.id} title="Metadata" value={job.metadata} />
            <Value id={job.id} title="Headers" value={job.headers} />
            <Value id={job.id} title="Result" value={job.result} />
            {job.chain && <Chain chain={job.chain} current={job.id} />}
            {job.batch && (
              <Card
                title={`Batch ${job.batch.id}`}
                tools={
                  <a href={linkTo('jobs', { jobGroup: job.batch.id })}>{plural(job.batch.total, 'job')}</a>
                }
              >
                <div class="padded">
                  <BatchMeter batch={job.batch} />
                </div>
              </Card>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
