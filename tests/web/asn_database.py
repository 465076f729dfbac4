"""Writes a small IPv4 database of network operators, in the MaxMind DB format."""

import ipaddress

TEXT, U16, U32, MAP = 2 << 5, 5 << 5, 6 << 5, 7 << 5


def text(value):
    """Encodes a text of under 29 bytes."""
    return bytes([TEXT | len(value)]) + value.encode()


def members(**values):
    return bytes([MAP | len(values)]) + b"".join(text(name) + value for name, value in values.items())


def asn_database(operators):
    """Returns the file for a dictionary from each network to the number and the name of its operator."""
    # Each branch of a node is None, the number of another node, or the bytes of a record.
    nodes = [[None, None]]
    for network, (asn, name) in operators.items():
        parsed = ipaddress.ip_network(network)
        *path, last = (int(bit) for bit in f"{int(parsed.network_address):032b}"[: parsed.prefixlen])
        node = nodes[0]
        for bit in path:
            if node[bit] is None:
                node[bit] = len(nodes)
                nodes.append([None, None])
            node = nodes[node[bit]]
        node[last] = members(asn=text(asn), as_name=text(name))

    tree, data = b"", bytes(16)
    for branch in (branch for node in nodes for branch in node):
        if isinstance(branch, bytes):
            branch, data = len(nodes) + len(data), data + branch
        tree += (len(nodes) if branch is None else branch).to_bytes(3)
    metadata = members(
        binary_format_major_version=bytes([U16 | 1, 2]),
        binary_format_minor_version=bytes([U16]),
        build_epoch=bytes([1, 2, 1]),
        database_type=text("ASN"),
        description=members(),
        ip_version=bytes([U16 | 1, 4]),
        languages=bytes([0, 4]),
        node_count=bytes([U32 | 1, len(nodes)]),
        record_size=bytes([U16 | 1, 24]),
    )
    return tree + data + b"\xab\xcd\xefMaxMind.com" + metadata
