import { useEffect, useState } from 'preact/hooks';
import { readShards } from '../data/api.js';

const RETRY_MS = 5000;

/** The shard is in the page's own query, which goes along with every request and stays in every link. */
function openShard(name: string): void {
  const url = new URL(location.href);
  url.searchParams.set('shard', name);
  // Ids and filters belong to the shard that is left, so only the section is kept.
  url.hash = url.hash.replace(/\?.*/, '').replace(/\/job$/, '/jobs');
  location.assign(url);
}

/** Shows nothing for an app that has no shards. */
export function ShardSelector() {
  const [names, setNames] = useState<string[]>([]);
  useEffect(() => {
    const load = (): void => void readShards().then(setNames, () => setTimeout(load, RETRY_MS));
    load();
  }, []);
  if (names.length < 2) return null;
  return (
    <label class="shard">
      Shard
      <select
        value={new URLSearchParams(location.search).get('shard') || names[0]}
        onChange={(event) => openShard(event.currentTarget.value)}
      >
        {names.map((name) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}
