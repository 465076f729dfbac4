-- Holds or releases seats on a server. `change` is an encoded reservation to hold, or only the id of one to
-- release. `WriteCalls::full` in write_call.rs builds the arguments.
local protocol, proof_kind, proof, change, most_reservations = unpack(ARGV, FIRST_ARGUMENT)

local record, refusal = read_owned(protocol, proof_kind, proof, '')
if not record then
  return { refusal }
end
local reservations, held = read_reservations(record.fields)
local is_release, existing = #change == 8, nil
for _, reservation in ipairs(reservations) do
  existing = reservation.id == string.sub(change, 1, 8) and reservation or existing
end

if is_release and existing then
  existing.seats = 0
elseif not is_release and not existing then
  local id, seats, expires_at, holder = struct.unpack(RESERVATION, change)
  local _, capacity = players_and_capacity(record.fields)
  if held + seats > capacity or #reservations >= tonumber(most_reservations) then
    return { 'no_seats' }
  end
  reservations[#reservations + 1] = { id = id, seats = seats, expires_at = expires_at, holder = holder }
end
write_reservations(record.fields, reservations)
local listing = string.sub(record.listing, 1, FIELDS - 1) .. write_fields(record.fields)
return rewrite(record, record.keys, listing, false)
