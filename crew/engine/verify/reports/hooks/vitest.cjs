// vitest: its own table of tasks is read when it exits. Adding --reporter would replace the configured reporters.
'use strict'

module.exports = (report) => {
  if (process.argv.slice(2).some((word) => /^(list|bench|init|--version|-v|--help|-h)$/.test(word))) return
  report.start()
  let tasks = new Map()
  const { set } = Map.prototype
  const isFile = (task) => task && typeof task.filepath === 'string' && Array.isArray(task.tasks)
  // The table is not exposed. It is the map in which a file's task is first stored under its id.
  Map.prototype.set = function (key, value) {
    if (typeof key === 'string' && /^-?\w{1,16}$/.test(key) && isFile(value) && value.id === key) {
      tasks = this
      Map.prototype.set = set
    }
    return set.call(this, key, value)
  }
  const visit = (task, file, names) => {
    const { state, errors = [] } = task.result || {}
    if (!task.tasks) {
      const status = state === 'fail' ? 'failed' : state === 'pass' && !task.fails ? 'passed' : 'skipped'
      return report.write(file, names, status, errors[0])
    }
    if (errors.length) report.write(file, names, 'failed', errors[0])
    for (const inner of task.tasks) visit(inner, file, [...names, inner.name])
  }
  process.on('exit', () => {
    for (const task of tasks.values()) {
      if (isFile(task)) visit(task, task.filepath, task.projectName ? [`[${task.projectName}]`] : [])
    }
  })
}
