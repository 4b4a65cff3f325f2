# Two CAs, and a server's and a client's certificate from the first. The server's names no address.
new_key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
for name in ca other; do
  openssl req -x509 $new_key -subj "/CN=$name" -keyout $name.key -out $name.pem
done
for name in server cli; do
  openssl req -x509 $new_key -subj "/CN=$name" -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key \
    -addext "subjectAltName=DNS:$name.global.nomad" -addext basicConstraints=CA:FALSE
done
mkdir cas
cp ca.pem other.pem cas
