import { Dialog, showDialog } from '@jupyterlab/apputils';
import React, { useState } from 'react';

import { Host } from '../protocol';
import { Tab } from '../tab';
import {
  Action,
  Copy,
  Field,
  Form,
  Group,
  Note,
  Paragraphs,
  Row,
  Text,
  useAnswer,
  usePolling,
} from './controls';
import { InstallCommand } from './install-command';
import { Revealed } from './revealed';

const IS_LOOPBACK = /^(localhost|127\.[\d.]+|\[::1\])$/.test(window.location.hostname);

interface NewToken {
  name: string;
  token: string;
}

/** The notebook's guests with Revoke, and the form that creates a guest's token. */
export function Guests({ tab, hosts }: { tab: Tab; hosts: Host[] }) {
  const [made, setMade] = useState<NewToken>();
  const [revoked, setRevoked] = useState(0);
  // Poll, because tokens also expire, and can be created or revoked in a shell.
  const dependencies = [made, revoked, usePolling()];
  const { value = [], error } = useAnswer(() => tab.request('guests/list', {}), dependencies);
  const create = async (field: (name: string) => string) => {
    const words = (name: string) => field(name).match(/[^\s,]+/g) ?? [];
    const name = field('name').trim();
    const rights = { tools: words('tools'), scopes: words('scopes') };
    const doubts = await tab.request('guests/check', rights);
    if (!doubts.length || (await overrule(doubts))) {
      const token = await tab.request('guests/create', { name, ...rights, days: +field('days') });
      setMade({ name, token });
    }
  };
  const revoke = async (name: string) => {
    await tab.request('guests/revoke', { name });
    setMade(shown => (shown?.name === name ? undefined : shown));
    setRevoked(count => count + 1);
  };
  const rows = value.map(({ name, access }) => (
    <Row
      key={name}
      name={name}
      detail={access}
      end={<Action label="Revoke" subject={name} run={() => revoke(name)} />}
    />
  ));
  return (
    <>
      <Group title="Guests of this notebook">
        {rows}
        <Row name="New guest" detail="let a colleague call your tools">
          <Note>A guest's token lets a colleague's host call this notebook's tools.</Note>
          <Form label="Create token" run={create}>
            <Field label="Name *">
              <input name="name" required autoComplete="off" />
            </Field>
            <Field label="Tools" hint="Names, or patterns such as sales_*">
              <input name="tools" placeholder="all" autoComplete="off" />
            </Field>
            <Field label="Scopes" hint="Built-in tools need data, write, read, edit or exec.">
              <input name="scopes" placeholder="none" autoComplete="off" />
            </Field>
            <Field label="Days until it expires">
              <input name="days" type="number" min={1} defaultValue={30} required />
            </Field>
          </Form>
          {made && <Invitation key={made.token} {...made} hosts={hosts} />}
        </Row>
      </Group>
      <Note>{error}</Note>
    </>
  );
}

/** Ask whether to create a token whose tools or scopes may be mistyped. */
async function overrule(doubts: string[]): Promise<boolean> {
  const { button } = await showDialog({
    title: 'Check the tools and scopes',
    body: <Paragraphs texts={doubts} />,
    buttons: [
      Dialog.cancelButton({ label: 'Go back' }),
      Dialog.okButton({ label: 'Create anyway' }),
    ],
    defaultButton: 0,
  });
  return button.accept;
}

/** What the owner sends to a new guest. */
function Invitation({ name, token, hosts }: NewToken & { hosts: Host[] }) {
  return (
    <Revealed role="status">
      <Note>The token for {name}, shown only once:</Note>
      <Text>{token}</Text>
      <Copy subject="the token" text={token} />
      <Note>Your guest installs jupyter_mcp, runs this, and pastes the token:</Note>
      <InstallCommand hosts={hosts} label="Their host" />
      <Note>
        {IS_LOOPBACK && 'From another machine, this address works only through an SSH tunnel.'}
      </Note>
    </Revealed>
  );
}
