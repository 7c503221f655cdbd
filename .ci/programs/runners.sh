# The test runners whose reports crew reads. Maven and Gradle run offline, on Debian's JUnit and plugins.
debian make cmake ruby rake ruby-rspec ruby-minitest default-jdk-headless junit4 \
  maven libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java
command -v cargo >/dev/null || debian cargo
node_programs runners jest@30.5.2 mocha@12.0.3 vitest@3.2.4 vite@6.4.1
for program in jest mocha vitest; do
  ln -sf "$TOOLS/runners/node_modules/.bin/$program" "$TOOLS/bin/$program"
done
# Without their dependencies, which are a C compiler and a second JDK.
for package in go=1.26.3 gradle=9.3.1; do
  program="${package%=*}" prefix="$TOOLS/${package/=/-}"
  [ -x "$prefix/bin/$program" ] ||
    micromamba create -q -y -p "$prefix" --no-deps --override-channels -c conda-forge "$package"
  ln -sf "$prefix/bin/$program" "$TOOLS/bin/$program"
done
