import React, { useState } from 'react';

import { Host } from '../protocol';
import { Copy, Field, Text } from './controls';

/** The shell command that connects a host on another machine, for the host that the user picks. */
export function InstallCommand({ hosts, label }: { hosts: Host[]; label: string }) {
  const [index, setIndex] = useState(0);
  const command = hosts[index]?.command ?? '';
  return (
    <>
      <Field label={label}>
        <select value={index} onChange={event => setIndex(Number(event.target.value))}>
          {hosts.map(({ id, title }, index) => (
            <option key={id} value={index}>
              {title}
            </option>
          ))}
        </select>
      </Field>
      <Text>{command}</Text>
      <Copy subject="the command" text={command} />
    </>
  );
}
