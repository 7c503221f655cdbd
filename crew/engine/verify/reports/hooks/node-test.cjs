// node:test, in the process that runs a file. Adding --test-reporter would stop a command that has one of its own.
'use strict'
const { existsSync } = require('fs')
const { Readable } = require('stream')

module.exports = (report, main) => {
  const child = Boolean(process.env.NODE_TEST_CONTEXT)
  const options = process.execArgv.join(' ')
  if (process.execArgv.includes('--test') && !child && !/isolation[= ]none/.test(options)) {
    // This process only starts the others. It has run even if it finds no file.
    return process.on('exit', report.start)
  }
  const names = []
  let [running, reported, failed, startsFiles, crash] = [child, false, false, false, undefined]
  if (child) report.start()

  const observe = (type, test) => {
    if (type === 'test:enqueue' && !running) {
      startsFiles = startsFiles || (/\.[cm]?[jt]sx?$/.test(test.name) && existsSync(test.name)) // run({ files })
      running = !startsFiles
      if (running) report.start()
    }
    if (startsFiles) return
    if (type === 'test:start') names.splice(test.nesting, Infinity, test.name)
    if (type !== 'test:pass' && type !== 'test:fail') return
    const { error, type: kind } = test.details || {}
    const skipped = [test.skip, test.todo].some((reason) => reason !== undefined && reason !== false)
    const status = skipped ? 'skipped' : type === 'test:pass' ? 'passed' : 'failed'
    reported = true
    failed = failed || status === 'failed'
    if (kind === 'suite' && (status === 'passed' || (error && error.failureType === 'subtestsFailed'))) return
    const file = child || !test.file ? main : test.file.replace('file://', '')
    report.write(file, [...names.slice(0, test.nesting), test.name], status, error && (error.cause || error))
  }
  // The runner's events pass through a stream that it does not expose.
  const above = Object.getPrototypeOf(Readable.prototype)
  Object.defineProperty(Readable.prototype, 'emit', {
    configurable: true,
    writable: true,
    value: function emit(type, data) {
      if (typeof type === 'string' && type.startsWith('test:') && this.constructor.name === 'TestsStream') {
        observe(type, data)
      }
      return above.emit.apply(this, arguments)
    },
  })
  process.on('uncaughtExceptionMonitor', (error) => (crash = error))
  process.on('exit', (code) => {
    if (running && code && !failed) report.write(main, [], 'failed', crash || `It exited with code ${code}.`)
    else if (child && !reported) report.write(main, [], 'passed') // Node counts a plain script as one test
  })
}
