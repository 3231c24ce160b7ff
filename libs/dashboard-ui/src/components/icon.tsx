const PATHS = {
  logo: 'M6 7h12M6 12h8.5M6 17h5',
  overview: 'M3 12h4l3-8 4 16 3-8h4',
  jobs: 'M9 6h12M9 12h12M9 18h12M4 6h.01M4 12h.01M4 18h.01',
  buried: 'M3 4h18v5H3zM5 9v11h14V9M10 13h4',
  workers: 'M3 4h18v6H3zM3 14h18v6H3zM7 7h.01M7 17h.01',
  limits: 'M4.5 19a9 9 0 1 1 15 0M12 14l4-5',
  keys: 'M4 7h9M4 12h13M4 17h6M17 4l3 3-3 3',
  schedules: 'M12 3a9 9 0 1 0 .01 0M12 7v5l3 2',
  batches: 'M12 3l9 5-9 5-9-5zM3 12l9 5 9-5M3 16l9 5 9-5',
  audit: 'M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h2',
  warning: 'M12 4l9.5 16h-19zM12 10v4M12 17h.01',
  theme: 'M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
