import { execFileSync } from 'node:child_process';
import { openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CLI, eventually, launch, onEmbeddedBroker, Site, scratchFolder } from '../../support/site.js';
import { moveThereAndBack, shellScenarios } from './scenarios.js';

onEmbeddedBroker((site) => {
  shellScenarios(site);

  test('a message moves to the other protocol and back, whole', () =>
    moveThereAndBack(site, new Site(site.url, site.protocol === '1.0' ? '0-9-1' : '1.0')));

  test('--trace shows frames, and neither the password nor control characters', async () => {
    const url = Object.assign(new URL(site.url), { username: 'guest', password: 'hunter2' }).href;
    const args = ['send', 'hi\u009b', '--queue', await site.queue(), '-H', 'a=\u001b\u009b', '--trace'];
    const { stderr } = await site.cli(args, { env: { AMQP_URL: url } }).ended;
    expect(stderr).toMatch(
      site.protocol === '1.0' ? /-> \[0\] transfer .* data value=0x6869/ : /-> \[1\] basic\.publish /,
    );
    expect(stderr).toContain('(hidden)');
    expect(stderr).not.toMatch(new RegExp(`hunter2|${Buffer.from('hunter2').toString('hex')}|[^\\P{Cc}\\n]`, 'u'));
  });
});

describe('on either protocol', () =>
  onEmbeddedBroker(
    (site) => {
      test('a timeout ends the wait, and what went to a file is accepted', async () => {
        const queue = await site.queue(['a', 'b']);
        const file = join(scratchFolder(), 'out');
        const args = ['receive', '--queue', queue, '--count', '5', '--timeout', '1s'];
        expect(await site.cli(args, { stdout: openSync(file, 'w') }).ended).toMatchObject({ code: 0 });
        expect([readFileSync(file, 'utf8'), await site.left(queue)]).toEqual(['a\nb\n', []]);
      });

      test('a write that the disk cuts short accepts nothing', async () => {
        const queue = await site.queue(['x'.repeat(10_000)]);
        const script = `trap '' XFSZ; ulimit -f 1; exec "$@" > out`;
        const args = ['-c', script, 'sh', process.execPath, CLI, 'receive', '--url', site.url, '--queue', queue];
        const ending = await launch('sh', [...args, '--count', '1'], { cwd: scratchFolder() }).ended;
        expect(ending).toMatchObject({ code: 1, stderr: expect.stringContaining('EFBIG') });
        expect(await site.left(queue)).toHaveLength(1);
      });

      test('a bad line is named, and nothing after it is sent', async () => {
        const queue = await site.queue();
        const options = { input: '{"body":"a"}\n\n{"bdy":"b"}\n{"body":"c"}\n', env: { TMPDIR: scratchFolder() } };
        const { code, stderr } = await site.cli(['send', '--queue', queue, '--json'], options).ended;
        expect([code, stderr]).toEqual([3, expect.stringContaining('line 3: a message has no "bdy"')]);
        expect(await site.left(queue)).toEqual(['a']);
      });

      test.each([
        ['send x', 'say where to send'],
        ['send x --queue q -H n:int=1.5', '--header n: expected a whole number'],
        ['send --queue q --file missing.txt', 'missing.txt could not be read'],
        ['receive --queue q --timeout 5', '--timeout takes a time'],
      ])('%s is a usage error', async (line, words) => {
        expect(await site.cli(line.split(' ')).ended).toMatchObject({
          code: 3,
          stderr: expect.stringContaining(words),
        });
      });

      test('with --no-resend a break is a failure, and the lines in doubt are counted', async () => {
        const [queue, proxy] = [await site.queue(), await site.proxy()];
        const { child, ended } = site.cli(['send', '--queue', queue, '--no-resend', '--url', proxy.url], {
          input: null,
        });
        child.stdin.write('a\n');
        await site.take(queue, 1);
        proxy.cutAfter(1, 'toBroker');
        child.stdin.write('b\n');
        expect(await ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/may or may not.*after line 2/s) });
      });

      test("flags win over a record's fields, and --drop leaves one out", async () => {
        const queue = await site.queue();
        const record = JSON.stringify({ body: 'x', userId: 'another', priority: 1, headers: { a: 1, b: 1 } });
        const flags = ['--json', '--drop', 'userId', '--priority', '2', '-H', 'b=two'];
        await site.cli(['send', record, '--queue', queue, ...flags]).ended;
        const [{ message }] = await site.take(queue, 1);
        expect(message.userId).toBeUndefined();
        expect(message).toMatchObject({ priority: 2, headers: { a: 1, b: 'two' } });
      });

      test('a broker that cannot be reached is exit code 4', async () => {
        const proxy = await site.proxy();
        proxy.refuse();
        expect(await site.cli(['send', '--queue', 'q', '--url', proxy.url]).ended).toMatchObject({ code: 4 });
      });

      test('run takes --trace too', async () => {
        const { stderr } = await site.cli(['run', '--messages', '1', '--trace']).ended;
        expect(stderr).toMatch(/publisher 1 -> \[1\] basic\.publish/);
      });

      test('so do perftest and broker', async () => {
        const broker = launch(process.execPath, [CLI, 'broker', '--port', '0', '--trace']);
        await eventually(() => broker.lines().length).toBe(1);
        const [url] = broker.lines();
        const { ended } = launch(process.execPath, [CLI, 'perftest', '-h', url, '-C', '1', '-D', '1', '--trace']);
        expect((await ended).stderr).toMatch(/consumer 1 <- \[1\] basic\.deliver/);
        await new Site(url, '1.0').cli(['send', 'x', '--queue', 'q', '--declare']).ended;
        broker.child.kill('SIGTERM');
        const { code, stderr } = await broker.ended;
        expect([code, stderr]).toEqual([
          0,
          expect.stringMatching(/client \d+ <- \[1\] basic\.publish.*-> \[0\] disposition/s),
        ]);
      });

      const hasScript = process.platform === 'linux' && execFileSync('sh', ['-c', 'command -v script || :']).length > 0;
      test.runIf(hasScript)('a terminal is shown progress, and control characters only as text', async () => {
        const queue = await site.queue(['\u001b[2Jwiped', 'second']);
        const onTerminal = async (rest) => {
          const line = `"${process.execPath}" "${CLI}" receive --queue ${queue} ${rest}`;
          const { ended } = launch('script', ['-qec', line, '/dev/null'], { env: { AMQP_URL: site.url }, input: null });
          return String((await ended).bytes);
        };
        expect(await onTerminal('--count 1')).toBe('\\u001b[2Jwiped\r\n');
        expect(await onTerminal('--timeout 1s >/dev/null')).toContain('1 written');
      });
    },
    ['0-9-1'],
  ));
