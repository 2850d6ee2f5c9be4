# Judges requests for a kubelet's serving certificate. It reads the events of a watch, and prints for each undecided request
# `approve NAME OBJECT` or `refuse NAME REASON`. $kubelets is /etc/imgforge/kubelets.json, which comes from cluster.yaml.
#
# The request is read from its DER, because openssl prints names as text in which one name can pass for two. The API server
# has checked its signature.

def need(condition; reason): if condition then . else error(reason) end;
def malformed: "it is not a request as a kubelet makes one";

# From base64 to an array of bytes. jq's own @base64d is only for text.
def from_base64:
  [explode[] | if . >= 97 then . - 71 elif . >= 65 then . - 65 elif . >= 48 then . + 4 elif . == 43 then 62 else 63 end] as $six
  | [range(0; length * 6 / 8 | floor) | (. * 8) as $bit | ($bit / 6 | floor) as $i
     | (($six[$i] * 64 + $six[$i + 1]) / pow(2; 4 - $bit % 6) | floor) % 256];

# From bytes to the DER elements that they hold.
def elements:
  if . == [] then [] else
    (if .[1] < 128 then [2, .[1]] else [.[1] - 126, reduce .[2:.[1] - 126][] as $byte (0; . * 256 + $byte)] end) as [$at, $size]
    | need($at + $size <= length; malformed)
    | [{tag: .[0], body: .[$at:$at + $size]}] + (.[$at + $size:] | elements)
  end;

# The bodies of the elements, which must have exactly these tags.
def fields($tags): elements | need(map(.tag) == $tags; malformed) | map(.body);
def only($tag): fields([$tag])[0];
def integer: 2; def bit_string: 3; def octets: 4; def oid: 6; def utf8: 12; def printable: 19;
def sequence: 48; def set: 49; def dns_name: 130; def ip_address: 135; def attributes: 160;

def subject:
  elements | map(need(.tag == set; malformed) | .body | only(sequence) | elements
    | need(map(.tag) | IN([oid, utf8], [oid, printable]); malformed)
    | ({"85.4.3": "CN", "85.4.10": "O"}[.[0].body | map(tostring) | join(".")] // "other") + "=" + (.[1].body | implode));

# The only attribute must ask for extensions, and the only extension must be the alternative names.
def alternative_names:
  only(sequence) | fields([oid, set]) | need(.[0] == [42, 134, 72, 134, 247, 13, 1, 9, 14]; malformed)
  | .[1] | only(sequence) | elements | need(map(.tag) == [sequence]; "it asks for extensions other than names")
  | .[0].body | fields([oid, octets]) | need(.[0] == [85, 29, 17]; "it asks for extensions other than names")
  | .[1] | only(sequence) | elements;

def parsed_request:
  need(length < 20000; malformed) | @base64d
  | [capture("\\A-----BEGIN CERTIFICATE REQUEST-----\n(?<data>[A-Za-z0-9+/\n]+)[=\n]*-----END CERTIFICATE REQUEST-----\n?\\z")]
  | need(length == 1; malformed) | .[0].data | split("\n") | join("") | from_base64
  | only(sequence) | fields([sequence, sequence, bit_string])[0] | fields([integer, sequence, sequence, attributes])
  | {subject: (.[1] | subject), names: (.[3] | alternative_names)};

# Addresses are text, and those of IPv6 have all their 32 digits.
def address_text:
  if length == 4 then map(tostring) | join(".") else
    need(length == 16; malformed) | [.[] | (. / 16 | floor), . % 16 | "0123456789abcdef"[.:. + 1]]
    | [range(0; 32; 4) as $i | .[$i:$i + 4] | add] | join(":")
  end;
def bits_of($width): . as $number | range($width - 1; -1; -1) | ($number / pow(2; .) | floor) % 2;
def address_bits:
  if contains(":") then [explode[] | select(. != 58) | (if . >= 97 then . - 87 else . - 48 end) | bits_of(4)]
  else [split(".")[] | tonumber | bits_of(8)] end;
def is_within($networks):
  address_bits as $bits
  | any($networks[] | split("/"); (.[1] | tonumber) as $size | .[0] | address_bits
        | length == ($bits | length) and .[:$size] == $bits[:$size]);

# A reserved name may have a * at one end.
def is_named($patterns):
  . as $name | any($patterns[]; . == $name or (startswith("*") and (.[1:] as $tail | $name | endswith($tail)))
                                           or (endswith("*") and (.[:-1] as $head | $name | startswith($head))));

def check_addresses($name; $k):
  ([($k.dhcp[$name] // $k.pools[]) | split(" ")[]]) as $ranges
  | if $k.fixed[$name] then
      (. - ($k.fixed[$name] | split(" "))) as $others
      | need($others == []; "\($others[0]) is not an address of \($name) in cluster.yaml")
    else
      need($ranges != []; "\($name) is not in this master's list of nodes, and there is no pool; `imgforge apply` updates the list")
      | map(. as $address
        | need(is_within($ranges); "\(.) is outside the network.dhcpRange of \($name)")
        | need(is_within($k.reservedNetworks) | not; "\(.) is reserved for the API, Services, pods or another machine")
        | need(any($k.fixed[] | split(" ")[]; . == $address) | not; "\(.) is the address of another node"))
    end;

def check($k):
  .spec | (.username | ltrimstr("system:node:")) as $name
  | need(.signerName == "kubernetes.io/kubelet-serving"; "it is for another signer")
  | need(.usages - ["digital signature", "key encipherment"] == ["server auth"]; "its usages are not those of a server alone")
  | need(.username == "system:node:" + $name and any(.groups[]?; . == "system:nodes"); "\(.username | tojson) is not a node")
  | need($name | test("\\A[a-z0-9]([a-z0-9.-]*[a-z0-9])?\\z") and test("[a-z]"); "\($name | tojson) is not a node's name")
  | need($k.fixed[$name] or $k.dhcp[$name] or ($name | is_named($k.reservedNames) | not); "the name \($name) is reserved")
  | .request | parsed_request
  | need(.subject | sort == ["CN=system:node:" + $name, "O=system:nodes"]; "its subject is not that of \($name), who asks")
  | .names | need(all(.tag | IN(dns_name, ip_address)); "it has names that are neither DNS names nor addresses")
  | need(map(select(.tag == dns_name) | .body | implode) == [$name]; "its DNS names are not \($name) alone")
  | map(select(.tag == ip_address) | .body | address_text) | check_addresses($name; $k);

select(.type == "ADDED") | .object | select(.status.conditions // [] | length == 0)
| (.metadata.name | @uri) as $name
| (try (check($kubelets[0]) | null) catch tostring) as $refusal
| if $refusal then "refuse \($name) \($refusal | split("\n") | join(" "))" else
    .status.conditions = [{type: "Approved", status: "True", reason: "ImgforgeApproved", message: "It agrees with cluster.yaml."}]
    | "approve \($name) \(tojson)"
  end
