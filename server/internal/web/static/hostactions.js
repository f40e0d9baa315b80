// What can be done to a host, and what each does to its disks.

import {powerActions} from './actions.js';
import {keyOf} from './format.js';
import {diskList} from './hardware.js';

const wipingStates = ['deprovisioning', 'cleaning', 'quarantined'];

const everyDisk = ({name, spec, status}) =>
  `Every disk of ${name} is wiped${diskList(status.hardware)}${spec.keepDisks?.length ? ', except those on its keep list' : ''}.`;

function retry(host) {
  const {name, status} = host, action = {label: 'Retry', verb: 'retry', says: `hostd tries again what failed on ${name}.`};
  if (status.state === 'provisioning') return {...action, wipes: `The root disk of ${name} is overwritten with the image.`};
  if (wipingStates.includes(status.state)) return {...action, wipes: everyDisk(host)};
  if (status.deletion) return {...action, wipes: 'Its delete goes on, with any wipe that it still owes.'};
  return {...action, says: `${action.says} No disk is wiped.`};
}

function remove(host) {
  const {name, spec, status} = host, action = {label: 'Delete', method: 'DELETE', danger: true};
  const used = status.disks === 'dirty' || status.state === 'provisioning';
  if (status.claim || wipingStates.includes(status.state) || (used && !status.adopted && spec.cleaning !== 'none')) {
    // The request asks for the wipe outright, so that the promise does not rest on a default.
    return {
      ...action, query: {wipe: true, evict: Boolean(status.claim)}, wipes: everyDisk(host),
      says: `${name} is ${status.claim ? `taken from the claim ${keyOf(status.claim)}, ` : ''}powered off and removed. ` +
        'Its tombstone will show any step that could not be done.',
    };
  }
  if (status.adopted) {
    return {...action, query: {keepRunning: true}, says: `${name} is removed. It was adopted, so it keeps running and no disk is wiped.`};
  }
  return {...action, says: `${name} is removed, and powered off if hostd has registered it. No disk is wiped: they stay ${status.disks}.`};
}

export function hostActions(host) {
  const {name, spec, status} = host;
  const resting = ['available', 'provisioned', 'quarantined'].includes(status.state) && !status.deletion;
  return [
    (status.error || status.state === 'quarantined') && retry(host),
    ...(resting ? powerActions(name, status).filter((a) => !spec.protected || a?.body?.action === 'on') : []),
    !status.deletion && !spec.protected && remove(host),
  ];
}
