"""An MIT key distribution centre for the realm FLUMEN.TEST."""

import os
import socket
from collections.abc import Mapping

from processes import HOST, Group

REALM = "FLUMEN.TEST"
KEYTABS = {"kafka": "kafka/localhost", "flume": "flume"}


def start(group: Group, port: int, keytabs: Mapping[str, str] = KEYTABS) -> None:
    """Leaves krb5.conf and the keytabs in the conf folder."""
    data, settings = group.dir / "kdc", group.conf / "krb5.conf"
    settings.write_text(f"""\
[libdefaults]
  default_realm = {REALM}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  udp_preference_limit = 1
[realms]
  {REALM} = {{
    kdc = {HOST}:{port}
    kdc_listen = {HOST}:{port}
    kdc_tcp_listen = {HOST}:{port}
    database_name = {data}/principals
    key_stash_file = {data}/stash
  }}
[logging]
  kdc = STDERR
""")
    group.env |= dict.fromkeys(["KRB5_CONFIG", "KRB5_KDC_PROFILE"], str(settings))
    group.env["PATH"] = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    if not data.exists():
        data.mkdir()
        group.call("kdc-setup", ["kdb5_util", "create", "-s", "-P", "flumen-test"])
        for keytab, principal in keytabs.items():
            for query in ("addprinc -randkey", f"ktadd -k conf/{keytab}.keytab"):
                group.call("kdc-setup", ["kadmin.local", "-p", "setup", *query.split(), principal])
    group.spawn("kdc", ["krb5kdc", "-n"])
    group.wait_for_port(port)


def full_host_name() -> str:
    """What Hadoop puts in the place of _HOST."""
    return socket.getnameinfo((socket.gethostbyname(socket.gethostname()), 0), 0)[0].lower()
