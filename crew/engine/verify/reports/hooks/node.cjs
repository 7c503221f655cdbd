// Loaded by every Node that a check starts. It hands over to the hook of whichever runner this process turns out to be.
'use strict'
if (process.env.CREW_TEST_REPORTS && require('worker_threads').isMainThread) {
  const fs = require('fs')
  const { openSync, writeSync } = fs // tests replace these with mocks
  const real = (file) => {
    try {
      return fs.realpathSync(file)
    } catch (_) {
      return ''
    }
  }
  let descriptor
  const report = {
    // From here on, other runners record nothing: a test has started them.
    start() {
      if (descriptor !== undefined) return
      delete process.env.CREW_TEST_REPORTS
      descriptor = openSync(`${__dirname}/node-${process.pid}-${process.hrtime().join('')}.jsonl`, 'a')
    },
    write(file, names, status, error) {
      report.start()
      writeSync(descriptor, JSON.stringify([file || '', names.join(' > '), status, describe(error)]) + '\n')
    },
  }
  const describe = (error) => {
    if (!error) return ''
    const [stack, message] = [String(error.stack || ''), String(error.message || error)]
    const lines = (stack.includes(message) ? stack : `${message}\n${stack}`).split('\n')
    const own = lines.filter((line) => !/^\s+at .*(node:|node_modules|<anonymous>\)|node-test\.cjs|mocha\.cjs)/.test(line))
    const text = own.join('\n')
    return text.length > 6000 ? text.slice(0, 3000) + text.slice(-3000) : text
  }

  if (real(process.env.CREW_TEST_REPORTS) === real(__dirname)) {
    const main = process.argv[1] ? real(process.argv[1]) : ''
    if (/\/vitest\/(vitest\.mjs|dist\/cli\.js)$/.test(main)) require('./vitest.cjs')(report)
    else if (/\/mocha\/(bin|lib\/cli)\//.test(main)) require('./mocha.cjs')(report)
    else for (const hook of ['./jest.cjs', './node-test.cjs']) require(hook)(report, main)
  }
}
