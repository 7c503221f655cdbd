// jest, however it is started: each file's result is seen as it is added to the total.
'use strict'
const Module = require('module')

module.exports = (report) => {
  let running = false
  const before = (exported, name, observe) => {
    const copy = Object.defineProperty({ ...exported }, '__esModule', { value: true })
    copy[name] = function (...args) {
      observe(...args)
      return exported[name].apply(this, args)
    }
    return copy
  }
  const start = (options) => {
    running = !(options.listTests || options.showConfig || options.clearCache)
    if (running) report.start()
  }
  const add = (_, { testFilePath: file, testResults: tests, testExecError: error, failureMessage }) => {
    if (!running) return
    for (const test of tests) {
      const status = test.status === 'passed' || test.status === 'failed' ? test.status : 'skipped'
      report.write(file, [...test.ancestorTitles, test.title], status, (test.failureMessages || []).join('\n'))
    }
    if (error) report.write(file, [], 'failed', failureMessage || error)
  }
  const load = Module._load
  Module._load = function (request) {
    const exported = load.apply(this, arguments)
    if (request === '@jest/core') return before(exported, 'runCLI', start)
    return request === '@jest/test-result' ? before(exported, 'addResult', add) : exported
  }
}
