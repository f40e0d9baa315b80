// Keeping what is shown up to date.

import {Problem, list, watch} from './api.js';
import {keyOf} from './format.js';

const batchMillis = 100;

// repeat runs a job until the signal ends it, with a pause after each run. It returns a function that
// cuts the pause short. A hidden tab rests, since a browser has only six connections for all its tabs.
export function repeat(signal, pauseMillis, job, onProblem) {
  let run, wake, hurried;
  const hurry = () => {
    hurried = true;
    wake?.();
  };
  document.addEventListener('visibilitychange', () => (document.hidden ? run?.abort() : hurry()), {signal});
  (async () => {
    while (!signal.aborted) {
      run = new AbortController();
      hurried = false;
      const running = AbortSignal.any([signal, run.signal]);
      try {
        if (!document.hidden) await job(running);
      } catch (error) {
        if (running.aborted) continue;
        if (error instanceof Problem) onProblem?.(error);
        else reportError(error);
      }
      await new Promise((resolve) => setTimeout(wake = resolve, hurried ? batchMillis : pauseMillis));
    }
  })();
  return hurry;
}

// mirror keeps a copy of a collection. It calls onBatch with the objects by uid, ten times a second at most.
export function mirror(collection, signal, onBatch, onProblem) {
  let objects, version, timer;
  const changed = () => {
    timer ??= setTimeout(() => {
      timer = null;
      if (!signal.aborted) onBatch(objects);
    }, batchMillis);
  };
  repeat(signal, 1000, async (running) => {
    try {
      if (version === undefined) {
        const all = await list(collection, running);
        objects = new Map(all.items.map((o) => [o.uid, indexed(o)]));
        version = all.version ?? 0;
        changed();
      }
      await watch(collection, version, running, ({type, object, version: at}) => {
        if (type === 'deleted') objects.delete(object.uid);
        else objects.set(object.uid, indexed(object));
        version = Math.max(version, at);
        changed();
      });
    } catch (error) {
      // After an outage it may be another database, restored from a backup.
      if (!running.aborted) version = undefined;
      if (error.code !== 'WatchExpired') throw error;
    }
  }, onProblem);
}

// indexed adds the key, and a form of it that sorts host-2 before host-10.
function indexed(object) {
  object.key = keyOf(object);
  object.order = object.key.replace(/\d+/g, (digits) => digits.padStart(12, '0'));
  return object;
}
