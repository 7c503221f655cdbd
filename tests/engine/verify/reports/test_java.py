"""Maven and Gradle, offline, on Debian's JUnit and plugins."""

from pathlib import Path

import pytest

from tests.support.checks import record

pytestmark = pytest.mark.slow

REPOSITORY = Path("/usr/share/maven-repo")
JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
FILE = "src/test/java/p/ATest.java"
SOURCE = """package p;
import org.junit.*;
public class ATest {
    @Test public void ok() {}
    @Test public void bad() { Assert.assertEquals(1, 2); }
    @Test @Ignore public void later() {}
}"""
STATUSES = {"p::ATest::ok": "passed", "p::ATest::bad": "failed", "p::ATest::later": "skipped"}


def plugin(name):
    version = max(folder.name for folder in (REPOSITORY / f"org/apache/maven/plugins/maven-{name}-plugin").iterdir())
    return f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"


def assert_reported(run):
    assert run.statuses == STATUSES, run
    failed = run["p::ATest::bad"]
    assert (failed.name, failed.file) == ("ATest::bad", FILE)
    assert "expected:<1> but was:<2>" in failed.message and "ATest.java:5" in failed.message


@pytest.mark.needs("mvn", "javac")
def test_maven(tmp_path):
    tree = tmp_path / "tree"
    pom = f"""<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>a</artifactId>
<version>1</version><properties><maven.compiler.source>8</maven.compiler.source>
<maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies><build>
<plugins>{"".join(map(plugin, ("resources", "compiler", "surefire")))}</plugins></build></project>"""
    command = f"MAVEN_OPTS='{JAVA}' mvn -o -Dmaven.repo.local={REPOSITORY} test"
    assert_reported(record(tree, f"{command} -q", {"pom.xml": pom, FILE: SOURCE}))
    run = record(tree, command, {FILE: SOURCE.replace("Assert.", "Missing.")})
    assert run.statuses == {"a": "failed"} and "ATest.java" in run["a"].message, run
    assert record(tree, f"rm -r src target/test-classes; {command}").tests == []
    assert list(tree.glob("target/surefire-reports/*.xml")) and record(tree, "true").tests is None


@pytest.mark.needs("gradle", "javac")
def test_gradle(tmp_path):
    tree = tmp_path / "tree"
    build = """apply plugin: 'java'
dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }
test { ignoreFailures = true }"""
    files = {"settings.gradle": "", "build.gradle": build, "gradle.properties": f"org.gradle.jvmargs={JAVA}"}
    command = "gradle --offline -g ../gradle-home"
    try:
        assert record(tree, f"{command} test", files).tests == []
        assert_reported(record(tree, f"{command} -q test", {FILE: SOURCE}))
        again = record(tree, f"{command} test")
        assert ":test UP-TO-DATE" in again.output
        assert_reported(again)
        assert_reported(record(tree, f"{command} -q test"))
        assert record(tree, f"{command} -q classes").tests is None
        run = record(tree, f"{command} test", {FILE: SOURCE.replace("Assert.", "Missing.")})
        assert run.statuses == {":compileTestJava": "failed"} and "Missing" in run[":compileTestJava"].message
    finally:
        record(tree, f"{command} --stop")
