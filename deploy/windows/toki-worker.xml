<!-- For WinSW 2, which runs a console program as a service and stops it with Ctrl-C. -->
<service>
    <id>toki-worker</id>
    <name>Toki worker</name>
    <description>Runs builds and tests for a Toki coordinator</description>
    <executable>C:\Program Files\Toki\toki.exe</executable>
    <arguments>worker --config C:\ProgramData\Toki\worker.toml</arguments>
    <env name="TOKI_HOME" value="C:\toki-worker"/>
    <onfailure action="restart" delay="5 sec"/>
    <stopparentprocessfirst>true</stopparentprocessfirst>
    <stoptimeout>65 min</stoptimeout>
    <log mode="roll-by-size"/>
</service>
