-- Shared helpers for the seats that reservations hold on a server. model/seats.rs has the same rules, and
-- store/codec/fields.rs describes the bytes.

local PLAYERS, MAX_PLAYERS, HELD_SEATS = 5, 6, 133
local RESERVATION = '>c8HI8c8'

-- Returns the number of players, capped at max_players, and the number of seats that may be held in all.
local function players_and_capacity(fields)
  local players = struct.unpack('>H', fields[PLAYERS] or '\0\0')
  local most = fields[MAX_PLAYERS] and struct.unpack('>H', fields[MAX_PLAYERS]) or math.huge
  return math.min(players, most), math.max(most - players, 0)
end

-- Returns the reservations that have not expired, oldest first, and the number of seats that they hold.
local function read_reservations(fields)
  local bytes, reservations, held, at, now = fields[HELD_SEATS] or '', {}, 0, 1, milliseconds()
  while at <= #bytes do
    local id, seats, expires_at, holder
    id, seats, expires_at, holder, at = struct.unpack(RESERVATION, bytes, at)
    if expires_at > now then
      reservations[#reservations + 1] = { id = id, seats = seats, expires_at = expires_at, holder = holder }
      held = held + seats
    end
  end
  return reservations, held
end

-- Stores the reservations in `fields`, leaving out those that have no seats left.
local function write_reservations(fields, reservations)
  local parts = {}
  for _, it in ipairs(reservations) do
    if it.seats > 0 then
      parts[#parts + 1] = struct.pack(RESERVATION, it.id, it.seats, it.expires_at, it.holder)
    end
  end
  fields[HELD_SEATS] = parts[1] and table.concat(parts)
end

-- Releases the oldest seats in `new` after a server has changed its fields from `old`: one for each player who
-- has arrived, and more if the rest would no longer fit.
local function settle_seats(old, new)
  if not new[HELD_SEATS] then
    return
  end
  local reservations, held = read_reservations(new)
  local players, capacity = players_and_capacity(new)
  local to_release = math.max(0, players - players_and_capacity(old), held - capacity)
  for _, reservation in ipairs(reservations) do
    local released = math.min(to_release, reservation.seats)
    reservation.seats, to_release = reservation.seats - released, to_release - released
  end
  write_reservations(new, reservations)
end
