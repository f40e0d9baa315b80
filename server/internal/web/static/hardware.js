// A machine's inventory.

import {bytes, join, plural} from './format.js';
import {facts, section, table} from './widgets.js';

export const summary = (h) => h && join(h.cpus && `${h.cpus} CPU`, bytes(h.memoryBytes), h.diskBytes && plural(h.diskBytes.length, 'disk'));

export const diskList = (h) => (h?.diskBytes?.length ? ` (${h.diskBytes.map(bytes).join(', ')})` : '');

export function hardwareSection(inventory) {
  if (!inventory) return null;
  const {system, cpu, disks, nics, firmware, ignoredDisks} = inventory;
  return section('Hardware',
    facts({
      Machine: join(system.manufacturer, system.model),
      Serial: system.serial,
      CPU: join(cpu.model, cpu.threads && plural(cpu.threads, 'thread'), cpu.arch),
      Memory: bytes(inventory.memoryBytes),
      Health: inventory.health,
      Firmware: join(inventory.bootMode, ...(firmware ?? []).map((f) => `${f.name} ${f.version}`)),
    }),
    table(['Disk', 'Size', 'Model', 'Serial'], disks?.map((d) => [d.name, bytes(d.sizeBytes), d.model, d.serial])),
    table(['Ignored', 'Why'], ignoredDisks?.map((d) => [d.name, d.reason])),
    table(['NIC', 'MAC', 'Link'], nics?.map((n) => [n.name, n.mac, n.linkUp && join('up', n.speedMbps && `${n.speedMbps} Mb/s`)])));
}
