import pytest

from tests.support.checks import record


@pytest.mark.needs("rspec")
def test_rspec(tmp_path):
    tree = tmp_path / "tree"
    assert record(tree, "rspec", {".rspec": "--format documentation --out own.txt"}).tests == []
    spec = """RSpec.describe 'Math' do
  it('adds "é"') { expect(1).to eq 1 }
  it('fails') { expect(1).to eq 2 }
  xit('later') {}
  it { expect(1).to eq 1 }
end"""
    run = record(tree, "rspec", {"spec/a_spec.rb": spec})
    assert run.statuses == {
        'spec/a_spec.rb::Math adds "é"': "passed",
        "spec/a_spec.rb::Math fails": "failed",
        "spec/a_spec.rb::Math later": "skipped",
        "spec/a_spec.rb::Math (unnamed)": "passed",
    }
    message = run["spec/a_spec.rb::Math fails"].message
    assert "expected: 2" in message and "spec/a_spec.rb:3" in message
    assert "3 examples" not in run.output and "4 examples" in (tree / "own.txt").read_text()
    run = record(tree, "rspec", {"spec/bad_spec.rb": "require 'missing_module'"})
    assert run.statuses == {"spec/bad_spec.rb": "failed"} and "missing_module" in run["spec/bad_spec.rb"].message


@pytest.mark.needs("ruby", "rake")
def test_minitest_behind_rake(tmp_path):
    tree = tmp_path / "tree"
    source = """require 'minitest/autorun'
class MathTest < Minitest::Test
  def test_ok; system('ruby inner.rb'); end
  def test_bad; assert_equal 1, 2; end
  def test_skip; skip; end
end
describe('Spec') { it('works') {} }"""
    files = {
        "test/test_a.rb": source,
        "inner.rb": "require 'minitest/autorun'\ndescribe('Inner') { it('works') {} }",
        "Rakefile": "require 'rake/testtask'\nRake::TestTask.new",
    }
    run = record(tree, "rake test", files, prefix="with space")
    assert run.statuses == {
        "test/test_a.rb::MathTest#test_ok": "passed",
        "test/test_a.rb::MathTest#test_bad": "failed",
        "test/test_a.rb::MathTest#test_skip": "skipped",
        "test/test_a.rb::Spec#works": "passed",
    }
    message = run["test/test_a.rb::MathTest#test_bad"].message
    assert "Expected: 1" in message and "test/test_a.rb:4" in message
    run = record(tree, "rake test", {"test/test_b.rb": "Missing"})
    assert "Missing" in run["minitest could not load the tests"].message
    assert record(tree, "ruby -rminitest/autorun -e 1").tests == []
    other = record(tree, "ruby -w -e 'print 1'")
    assert (other.output, other.tests) == ("1", None)
