import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import tls from 'node:tls';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { makeCertificates } from '../support/certificates.js';
import { answers, startPeer } from './handshake-peer.js';

let files;
let ca;
let createServer;

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), 'amqpwire+tls-'));
  files = await makeCertificates(folder, 'DNS:localhost,DNS:other.test,IP:127.0.0.1');
  ca = readFileSync(files.ca);
  const identity = { cert: readFileSync(files.serverCert), key: readFileSync(files.serverKey) };
  createServer = (onSocket) => tls.createServer(identity, onSocket);
  return () => rmSync(folder, { recursive: true });
}, 60_000);

describe.each(['0-9-1', '1.0'])('%s', (protocol) => {
  test.each([
    ['localhost', '', undefined, 'localhost'],
    ['127.0.0.1', '', undefined, false],
    ['127.0.0.1', '', 'other.test', 'other.test'],
    ['localhost', '&server_name_indication=other.test', undefined, 'other.test'],
    ['localhost', '&server_name_indication=disable', undefined, false],
  ])('to %s%s with servername %s, SNI is %s', async (host, query, servername, sent) => {
    const { port, sockets } = await startPeer(protocol, answers(protocol), { createServer });
    const url = `amqps://${host}:${port}?cacertfile=${files.ca}${query}`;
    const connection = await connect(url, { protocol, tls: { servername } });
    expect(sockets[0].servername).toBe(sent);
    await connection.close();
  });

  describe.each([0, 1, 2, 3])('after %i answers', (count) => {
    const script = answers(protocol).slice(0, count);

    test('a peer that hangs up fails the connect', async () => {
      const { address } = await startPeer(protocol, script, { hangUp: true });
      await expect(connect(`amqp://${address}`, { protocol })).rejects.toMatchObject({ code: 'CONNECTION_LOST' });
    });

    test('a peer that goes silent times the connect out, and its socket is closed', async () => {
      const { address, sockets } = await startPeer(protocol, script);
      const connecting = connect(`amqp://${address}`, { protocol, connectTimeout: 150 });
      await expect(connecting).rejects.toMatchObject({ code: 'TIMEOUT' });
      await expect.poll(() => sockets.every(({ destroyed }) => destroyed), { timeout: 10_000 }).toBe(true);
    });
  });
});

test.each(['amqps', 'ws', 'wss'])('a peer that never answers %s times out', async (scheme) => {
  const deaf = (onSocket) => net.createServer((socket) => onSocket(socket.pause()));
  const { address } = await startPeer('1.0', [], { createServer: deaf });
  await expect(connect(`${scheme}://${address}`, { connectTimeout: 150 })).rejects.toMatchObject({ code: 'TIMEOUT' });
});

test('an unknown authority is refused before a byte of AMQP is sent, unless verifying is turned off', async () => {
  const { address, heard } = await startPeer('0-9-1', answers('0-9-1'), { createServer });
  await expect(connect(`amqps://${address}`)).rejects.toMatchObject({ code: 'TLS_FAILED', retryable: false });
  expect(heard).toEqual([]);
  await (await connect(`amqps://${address}?verify=verify_none`)).close();
});

test('a stream of the user’s is verified against the URL’s host', async () => {
  const { port } = await startPeer('0-9-1', answers('0-9-1'), { createServer });
  const options = { tls: { ca }, stream: () => net.connect(port, '127.0.0.1') };
  await (await connect('amqps://other.test', options)).close();
  await expect(connect('amqps://wrong.test', options)).rejects.toMatchObject({ code: 'TLS_FAILED' });
  await expect(connect('wss://other.test', options)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
});

test('a missing certificate file is named', async () => {
  const { address } = await startPeer('0-9-1', []);
  await expect(connect(`amqps://${address}?cacertfile=${files.ca}.absent`)).rejects.toThrow(
    /cacertfile.*ca\.pem\.absent/,
  );
});

test('a web server is not taken for a broker', async () => {
  const { address } = await startPeer('0-9-1', [Buffer.from('HTTP/1.1 400 Bad Request\r\n\r\n')]);
  await expect(connect(`amqp://${address}`)).rejects.toThrow('does not seem to speak AMQP');
});
