# Loaded by every Ruby that a check starts. It listens to the reporter of RSpec or minitest once that is defined.
# It requires nothing, since that could activate another version of a gem than the project's.
module CrewReport
  FOLDER = File.dirname(__FILE__)

  # From here on, other runners record nothing: a test has started them.
  def self.start(reporter)
    return if @file
    ENV.delete('CREW_TEST_REPORTS')
    @reporter = reporter
    @file = File.open("#{FOLDER}/ruby-#{Process.pid}-#{Time.now.nsec}.jsonl", 'ab')
    @file.sync = true
  end

  def self.write(reporter, file, name, status, message = '')
    return unless @reporter.equal?(reporter)
    fields = [file ? File.expand_path(file, ROOT) : '', name, status, message].map do |field|
      text = field.to_s[0, 6000].dup.force_encoding('UTF-8').scrub
      '"' + text.gsub(/["\\\x00-\x1f]/) { |character| format('\u%04x', character.ord) } + '"'
    end
    @file.write("[#{fields.join(',')}]\n")
  end

  def self.describe(error)
    places = (error.backtrace || []).grep_v(%r{/gems/|/lib/ruby/|^<internal:|/bin/|#{Regexp.escape(FOLDER)}})
    ["#{error.class}: #{error.message.strip}", *places.first(5)].join("\n")
  end

  module RSpecReporter
    def start(*)
      CrewReport.start(self)
      super
    end

    def example_finished(example)
      result = example.execution_result
      status = result.status == :pending ? 'skipped' : result.status
      # An example with no description is named after its matcher or its line, and either may change.
      unnamed = example.metadata[:description_args].empty?
      name = unnamed ? "#{example.example_group.metadata[:full_description]} (unnamed)" : example.full_description
      message = example.exception ? CrewReport.describe(example.exception) : ''
      CrewReport.write(self, example.metadata[:rerun_file_path], name, status, message)
      super
    end

    def notify_non_example_exception(error, context)
      CrewReport.start(self)
      file = context[/while loading (.*?\.rb)/, 1]
      CrewReport.write(self, file, file ? '' : context, 'failed', CrewReport.describe(error))
      super
    end
  end

  module MinitestReporter
    def start(*)
      CrewReport.start(self)
      super
    end

    def record(result)
      status = result.skipped? ? 'skipped' : result.passed? ? 'passed' : 'failed'
      group = result.respond_to?(:klass) ? result.klass : result.class.name
      file = result.source_location.first if result.respond_to?(:source_location)
      message = result.failure ? CrewReport.describe(result.failure.error) : ''
      # A spec's tests are numbered in the order of the file.
      CrewReport.write(self, file, "#{group}##{result.name.sub(/\Atest_\d{4}_/, '')}", status, message)
      super
    end
  end

  def self.watch
    hooks = { 'RSpec::Core::Reporter' => RSpecReporter, 'Minitest::CompositeReporter' => MinitestReporter }
    hooks.each { |name, hook| Object.const_get(name).prepend(hook) if Object.const_defined?(name) } # by `ruby -r`
    name = Module.instance_method(:name)
    TracePoint.new(:class) do |point|
      hook = hooks.delete(name.bind(point.self).call)
      point.self.prepend(hook) if hook
    end.enable
    at_exit do # minitest runs nothing after a file that does not load
      if $! && !$!.is_a?(SystemExit) && !@file && defined?(Minitest::Test)
        start(self)
        write(self, 'minitest could not load the tests', '', 'failed', describe($!))
      end
    end
  end

  ROOT = (Dir.pwd rescue '/')
  watch if File.identical?(ENV.fetch('CREW_TEST_REPORTS', ''), FOLDER)
end
