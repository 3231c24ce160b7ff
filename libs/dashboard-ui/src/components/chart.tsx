import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import 'uplot/dist/uPlot.min.css';
import { clockTime, count, duration, shortCount } from '../data/format.js';
import { Card } from './layout.js';

// A canvas does not follow the theme, so these read well on both backgrounds.
const COLORS = { completed: '#10b981', buried: '#f43f5e', processing: '#6366f1', pending: '#f59e0b' };
const AXIS = { stroke: '#838b9b', font: '11px Inter, system-ui, sans-serif', ticks: { show: false } };
const GRID = { stroke: '#838b9b26', width: 1 };
const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 720];
const HEIGHT = 170;

interface ChartProps {
  title: string;
  tone: keyof typeof COLORS;
  stepMs: number;
  times: number[];
  values: (number | null)[];
  /** The values are mean times in milliseconds, and not counts. */
  isTime?: boolean;
}

function optionsFor(
  color: string,
  isTime: boolean,
  width: number,
  onPoint: (index: number | null) => void,
): uPlot.Options {
  return {
    width,
    height: HEIGHT,
    ms: 1,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      // Room for the outer halves of the first and last bars.
      x: {
        range: ({ data: [times] }, min, max) => {
          const half = (max - min) / Math.max(times.length - 1, 1) / 2;
          return [min - half, max + half];
        },
      },
      y: { range: (_plot, _min, max) => [0, Math.max(4, max * 1.1)] },
    },
    axes: [
      {
        ...AXIS,
        size: 26,
        space: 70,
        incrs: TICK_MINUTES.map((minutes) => minutes * 60_000),
        grid: { show: false },
        values: (_plot, ticks) => ticks.map(clockTime),
      },
      {
        ...AXIS,
        size: 48,
        grid: GRID,
        filter: (_plot, ticks) => ticks.map((tick) => (Number.isInteger(tick) ? tick : null)),
        values: (_plot, ticks) =>
          ticks.map((tick) => (tick === null ? '' : (isTime ? duration : shortCount)(tick))),
      },
    ],
    series: [
      {},
      { fill: color, width: 0, points: { show: false }, paths: uPlot.paths.bars!({ size: [0.7] }) },
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
  };
}

export function Chart({ title, tone, stepMs, times, values, isTime = false }: ChartProps) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [point, setPoint] = useState<number | null>(null);

  useEffect(() => {
    const element = box.current!;
    const drawn = new uPlot(
      optionsFor(COLORS[tone], isTime, element.clientWidth, setPoint),
      [[], []],
      element,
    );
    const observer = new ResizeObserver(() => drawn.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = drawn;
    return () => {
      observer.disconnect();
      drawn.destroy();
    };
  }, [tone, isTime]);
  useEffect(() => plot.current?.setData([times, values]), [times, values]);

  const per = stepMs === 60_000 ? 'minute' : `${stepMs / 60_000} minutes`;
  const highest = Math.max(...values.map((value) => value ?? 0));
  const peak = isTime ? `Peak ${duration(highest)}` : `Peak ${count(highest)} per ${per}`;
  const valueAt = (at: number): string => (isTime ? duration(values[at] ?? null) : count(values[at] ?? 0));
  return (
    <Card title={title} note={point === null ? peak : `${valueAt(point)} at ${clockTime(times[point]!)}`}>
      <div class="chart" ref={box} role="img" aria-label={`${title} over time. ${peak}.`} />
    </Card>
  );
}
