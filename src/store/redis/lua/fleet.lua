-- What presence.lua and commit.lua share.

-- Whether a running front end reads only format 1. Such a one does not name its format.
local function has_old_front_end(front_ends)
  for _, front_end in ipairs(redis.call('ZRANGE', front_ends, 0, -1)) do
    if not string.find(front_end, '"format":', 1, true) then
      return true
    end
  end
  return false
end
