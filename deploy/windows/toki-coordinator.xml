<!-- For WinSW 2, which runs a console program as a service and stops it with Ctrl-C. -->
<service>
    <id>toki-coordinator</id>
    <name>Toki coordinator</name>
    <description>Admits and places Toki's requests</description>
    <executable>C:\Program Files\Toki\toki.exe</executable>
    <arguments>coordinator --config C:\ProgramData\Toki\coordinator.toml</arguments>
    <env name="TOKI_HOME" value="C:\toki-coordinator"/>
    <onfailure action="restart" delay="5 sec"/>
    <stopparentprocessfirst>true</stopparentprocessfirst>
    <stoptimeout>15 sec</stoptimeout>
    <log mode="roll-by-size"/>
</service>
