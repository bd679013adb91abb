import { Dialog, showDialog } from '@jupyterlab/apputils';
import React from 'react';

import { Host, HostList } from '../protocol';
import { Tab } from '../tab';
import {
  Action,
  Copy,
  formatTime,
  Group,
  Note,
  Paragraphs,
  Row,
  Text,
  useAnswer,
} from './controls';
import { Guests } from './guests';
import { InstallCommand } from './install-command';

const { origin } = window.location;

/** The section that lists recent hosts, connects new hosts and manages guest tokens. */
export function Hosts({ tab }: { tab: Tab }) {
  const { value, error } = useAnswer(() => tab.request('hosts/list', { origin }), []);
  return (
    <>
      <Group title="Seen lately">
        {(tab.activity?.hosts ?? []).map(({ name, seen }) => (
          <Row key={name} name={name} detail={formatTime(seen)} />
        ))}
      </Group>
      <Note>{error}</Note>
      {value && <Connect tab={tab} {...value} />}
      <Guests tab={tab} hosts={value?.hosts ?? []} />
    </>
  );
}

/**
 * The hosts that can be connected. Through a tunnel a remote Jupyter looks local, so each Install
 * button names the machine on which it writes.
 */
function Connect({ tab, hosts, machine }: { tab: Tab } & HostList) {
  return (
    <Group
      title={machine ? `Connect a host on ${machine}` : 'Connect a host'}
      note={
        machine
          ? 'Install once, and the host finds every notebook that you serve.'
          : 'Copy the command for your host, and run it on your own machine.'
      }
    >
      {hosts.map(host => (
        <HostRow key={host.id} tab={tab} host={host} machine={machine} />
      ))}
      {machine && (
        <Row name="On another machine">
          <Note>
            Install writes on {machine}, where Jupyter runs. If you reach it through a tunnel, run
            this on your own machine:
          </Note>
          <InstallCommand hosts={hosts} label="Host" />
        </Row>
      )}
    </Group>
  );
}

function HostRow({ tab, host, machine }: { tab: Tab; host: Host; machine: string | null }) {
  const where = `${host.title} on ${machine}`;
  const install = async () => {
    const report = await tab.request('hosts/install', { host: host.id });
    const body = <Paragraphs texts={report.split('\n')} />;
    void showDialog({ title: `Installed in ${where}`, body, buttons: [Dialog.okButton()] });
  };
  return (
    <Row
      name={host.title}
      end={
        <>
          {machine && <Action label="Install" subject={`in ${where}`} run={install} />}
          <Copy subject={`for ${host.title}`} text={host.config} />
        </>
      }
    >
      <Text>{host.config}</Text>
    </Row>
  );
}
